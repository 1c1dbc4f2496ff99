/* Runs ports/aideck_cpx.c in a process: tasks are threads, and the bus to the Wi-Fi chip is a socket.
 * It takes the place of ports/posix.c, and has the real firmware's quirks. */
#define _POSIX_C_SOURCE 200809L
#include "deck_sdk.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "aideck_cpx.h"
#include "posix.h"

/* FreeRTOS */

struct queue {
    size_t length, item_size, count;
    uint8_t items[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

QueueHandle_t xQueueCreate(size_t length, size_t item_size)
{
    struct queue *queue = malloc(sizeof *queue + length * item_size);
    *queue = (struct queue){length, item_size, 0};
    return queue;
}

/* Puts `in` or takes `out`, whichever is not NULL. */
static int use(struct queue *queue, const void *in, void *out, TickType_t ticks)
{
    size_t size = queue->item_size, stuck = in ? queue->length : 0;
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    long long nanoseconds = end.tv_nsec + ticks * 1000000LL;
    end = (struct timespec){end.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    pthread_mutex_lock(&lock);
    while (queue->count == stuck && !pthread_cond_timedwait(&changed, &lock, &end))
        continue;
    bool ready = queue->count != stuck;
    if (ready && in) {
        memcpy(queue->items + queue->count++ * size, in, size);
    } else if (ready) {
        memcpy(out, queue->items, size);
        memmove(queue->items, queue->items + size, --queue->count * size);
    }
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return ready;
}

int xQueueSend(QueueHandle_t queue, const void *item, TickType_t ticks)
{
    return use(queue, item, NULL, ticks);
}

int xQueueReceive(QueueHandle_t queue, void *item, TickType_t ticks)
{
    return use(queue, NULL, item, ticks);
}

int xTaskCreate(TaskFunction_t task, const char *name, int stack, void *argument, int priority,
                void *handle)
{
    pthread_t thread;
    (void)name, (void)stack, (void)priority, (void)handle;
    return !pthread_create(&thread, NULL, (void *(*)(void *))(void (*)(void))task, argument);
}

TickType_t xTaskGetTickCount(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* CPX */

static QueueHandle_t to_bus;
static void (*volatile take_app_packet)(const CPXPacket_t *);
static int listener, bus;

bool cpxSendPacket(const CPXPacket_t *packet, uint32_t timeout)
{
    (void)packet, (void)timeout;
    return true; /* and nothing is sent */
}

#ifdef STM32

void cpxInitRoute(int source, int destination, int function, CPXRouting_t *route)
{
    /* Unlike the GAP8's, it leaves `lastPacket` as it was. */
    *route = (CPXRouting_t){source, destination, function, route->lastPacket};
}

bool cpxSendPacketBlockingTimeout(const CPXPacket_t *packet, uint32_t ticks)
{
    const CPXRouting_t *route = &packet->route;
    packet_t wire = {
        CPX_HEADER_SIZE + packet->dataLength,
        {route->lastPacket << 6 | route->source << 3 | route->destination, route->function}};
    memcpy(wire.data + CPX_HEADER_SIZE, packet->data, packet->dataLength);
    return xQueueSend(to_bus, &wire, ticks);
}

void cpxRegisterAppMessageHandler(void (*handler)(const CPXPacket_t *))
{
    take_app_packet = handler;
}

#else

static QueueHandle_t app_packets;

void com_write(packet_t *packet)
{
    xQueueSend(to_bus, packet, portMAX_DELAY);
}

static void queue_app_packet(const CPXPacket_t *packet)
{
    xQueueSend(app_packets, packet, portMAX_DELAY);
}

void cpxEnableFunction(int function)
{
    app_packets = xQueueCreate(2, sizeof(CPXPacket_t));
    take_app_packet = function == CPX_F_APP ? queue_app_packet : NULL;
}

void cpxReceivePacketBlocking(int function, CPXPacket_t *packet)
{
    (void)function;
    xQueueReceive(app_packets, packet, portMAX_DELAY);
}

#endif

static void write_bus(void *unused)
{
    packet_t wire;
    (void)unused;
    while (xQueueReceive(to_bus, &wire, portMAX_DELAY))
        send(bus, &wire, sizeof wire.len + wire.len, MSG_NOSIGNAL);
}

static void read_bus(void *unused)
{
    const int on = 1;
    packet_t wire;
    (void)unused;
    bus = accept(listener, NULL, NULL);
    setsockopt(bus, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    xTaskCreate(write_bus, "", 0, NULL, 0, NULL);
    while (recv(bus, &wire.len, sizeof wire.len, MSG_WAITALL) > 0 &&
           recv(bus, wire.data, wire.len, MSG_WAITALL) > 0) {
        CPXPacket_t packet = {{wire.data[0] >> 3 & 7, wire.data[0] & 7, wire.data[1], true},
                              wire.len - CPX_HEADER_SIZE, {0}};
        memcpy(packet.data, wire.data + CPX_HEADER_SIZE, packet.dataLength);
        if (packet.route.function == CPX_F_APP && take_app_packet) /* else it is dropped */
            take_app_packet(&packet);
    }
}

int outboard_nano_posix_listen(struct outboard_nano_posix *link, const char *host, uint16_t port,
                               struct outboard_nano_config *config)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    socklen_t size = sizeof address;
    (void)link;
    inet_pton(AF_INET, host, &address.sin_addr);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    to_bus = xQueueCreate(2, sizeof(packet_t));
    if (bind(listener, (struct sockaddr *)&address, size) || listen(listener, 1) ||
        getsockname(listener, (struct sockaddr *)&address, &size) ||
        !xTaskCreate(read_bus, "", 0, NULL, 0, NULL) || !outboard_nano_aideck_open(config))
        return -1;
    return ntohs(address.sin_port);
}

#include "aideck_cpx.h"

#include <string.h>

#include "FreeRTOS.h"
#include "cpx.h"
#include "queue.h"
#include "task.h"

/* Nano's bytes are CPX packets as the wire has them: a length, a route, a function, and data. */
enum { LENGTH_BYTES = 2, FUNCTION = 3, DATA = LENGTH_BYTES + CPX_HEADER_SIZE };

/* Packets that can wait while nano is not listening. It leaves at most four reports unheard. */
#define INBOX_PACKETS 4
/* Past this, one more is dropped, so as not to hold up the rest of CPX. Nano notices the gap. */
#define INBOX_MILLISECONDS 1000

static QueueHandle_t inbox;
static CPXPacket_t incoming;
static size_t given, gathered; /* bytes of the incoming packet, and of the outgoing one */
static uint8_t outgoing[DATA + sizeof incoming.data];

static void deliver(const CPXPacket_t *packet)
{
    if (packet->route.source == CPX_T_WIFI_HOST)
        xQueueSend(inbox, packet, INBOX_MILLISECONDS / portTICK_PERIOD_MS);
}

#ifdef CPX_MAX_PAYLOAD_SIZE /* Only the STM32's CPX has it. */

#include "cpx_internal_router.h"

#define FRAMING OUTBOARD_NANO_CPX_STM32

static bool transmit(TickType_t ticks)
{
    static CPXPacket_t packet;
    cpxInitRoute(CPX_T_STM32, CPX_T_WIFI_HOST, CPX_F_APP, &packet.route);
    packet.route.lastPacket = true;
    packet.dataLength = gathered - DATA;
    memcpy(packet.data, outgoing + DATA, packet.dataLength);
    return cpxSendPacketBlockingTimeout(&packet, ticks);
}

static bool join_cpx(void)
{
    cpxRegisterAppMessageHandler(deliver);
    return true;
}

#else /* The GAP8's CPX has no time-outs, so a task does the waiting in each direction. */

#define FRAMING OUTBOARD_NANO_CPX

static QueueHandle_t outbox;

static bool transmit(TickType_t ticks)
{
    return xQueueSend(outbox, outgoing, ticks);
}

/* `cpxSendPacket` sends nothing. `cpxSendPacketBlocking` is `com_write` on one static packet, which
 * a task that printed to the console meanwhile would overwrite. */
static void keep_sending(void *unused)
{
    static packet_t packet;
    (void)unused;
    for (;;)
        if (xQueueReceive(outbox, &packet, portMAX_DELAY))
            com_write(&packet);
}

static void keep_receiving(void *unused)
{
    static CPXPacket_t packet;
    (void)unused;
    for (;;) {
        cpxReceivePacketBlocking(CPX_F_APP, &packet);
        deliver(&packet);
    }
}

static bool start_task(TaskFunction_t task, const char *name)
{
    return xTaskCreate(task, name, 2 * configMINIMAL_STACK_SIZE, NULL, tskIDLE_PRIORITY + 1,
                       NULL) == pdPASS;
}

static bool join_cpx(void)
{
    cpxEnableFunction(CPX_F_APP); /* Until then, CPX drops every answer. */
    outbox = xQueueCreate(1, sizeof(packet_t));
    return outbox && start_task(keep_sending, "nano send") &&
           start_task(keep_receiving, "nano receive");
}

#endif

static bool take(TickType_t ticks)
{
    return xQueueReceive(inbox, &incoming, ticks);
}

/* Runs a wait, and takes its time off `*patience`. */
static bool await(bool (*wait)(TickType_t), uint32_t *patience)
{
    TickType_t began = xTaskGetTickCount();
    bool done = wait(*patience / portTICK_PERIOD_MS);
    uint32_t spent = (xTaskGetTickCount() - began) * portTICK_PERIOD_MS;
    *patience = done && spent < *patience ? *patience - spent : 0;
    return done;
}

static bool port_send(void *link, const void *bytes, size_t size, bool last, uint32_t *patience)
{
    (void)link;
    memcpy(outgoing + gathered, bytes, size);
    gathered += size;
    if (!last)
        return true;
    bool sent = await(transmit, patience);
    gathered = 0;
    if (!sent)
        given = 0; /* After a failure, nano expects the start of a packet. */
    return sent;
}

static int port_receive(void *link, void *bytes, size_t size, uint32_t *patience)
{
    (void)link;
    if (!given && !await(take, patience))
        return 0;
    size_t length = CPX_HEADER_SIZE + incoming.dataLength, end = LENGTH_BYTES + length, count = 0;
    const uint8_t header[DATA] = {length & 255, length >> 8, [FUNCTION] = CPX_F_APP};
    for (uint8_t *to = bytes; count < size && given < end; given++)
        to[count++] = given < DATA ? header[given] : incoming.data[given - DATA];
    given %= end;
    return (int)count;
}

bool outboard_nano_aideck_open(struct outboard_nano_config *config)
{
    config->send = port_send;
    config->receive = port_receive;
    config->framing = FRAMING;
    inbox = xQueueCreate(INBOX_PACKETS, sizeof(CPXPacket_t));
    return inbox && join_cpx();
}

/* A stand-in for what ports/aideck_cpx.c uses of FreeRTOS and of Bitcraze's CPX, on the GAP8 or, with
 * STM32 defined, on the STM32. The tests give it each of the real headers' names. */
#ifndef DECK_SDK_H
#define DECK_SDK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint32_t TickType_t;
typedef struct queue *QueueHandle_t;
typedef void (*TaskFunction_t)(void *);
enum { pdPASS = 1, portTICK_PERIOD_MS = 1, configMINIMAL_STACK_SIZE = 128, tskIDLE_PRIORITY = 0 };
#define portMAX_DELAY UINT32_MAX

QueueHandle_t xQueueCreate(size_t length, size_t item_size);
int xQueueSend(QueueHandle_t queue, const void *item, TickType_t ticks);
int xQueueReceive(QueueHandle_t queue, void *item, TickType_t ticks);
int xTaskCreate(TaskFunction_t task, const char *name, int stack, void *argument, int priority,
                void *handle);
TickType_t xTaskGetTickCount(void);

enum { CPX_T_STM32 = 1, CPX_T_WIFI_HOST = 3, CPX_F_APP = 5, CPX_HEADER_SIZE = 2 };

#ifdef STM32
#define CPX_MAX_PAYLOAD_SIZE 100
#define DATA_ROOM CPX_MAX_PAYLOAD_SIZE
#else
#define DATA_ROOM 1020
#endif

typedef struct {
    int source, destination, function;
    bool lastPacket;
} CPXRouting_t;

typedef struct {
    CPXRouting_t route;
    uint16_t dataLength;
    uint8_t data[DATA_ROOM];
} CPXPacket_t;

typedef struct {
    uint16_t len;
    uint8_t data[CPX_HEADER_SIZE + DATA_ROOM];
} packet_t;

bool cpxSendPacket(const CPXPacket_t *packet, uint32_t timeout);

#ifdef STM32
void cpxInitRoute(int source, int destination, int function, CPXRouting_t *route);
bool cpxSendPacketBlockingTimeout(const CPXPacket_t *packet, uint32_t ticks);
void cpxRegisterAppMessageHandler(void (*handler)(const CPXPacket_t *));
#else
void com_write(packet_t *packet);
void cpxEnableFunction(int function);
void cpxReceivePacketBlocking(int function, CPXPacket_t *packet);
#endif

#endif

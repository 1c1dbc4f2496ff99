/* Packets on a stream of bytes: CPX's header, or SLIP with a CRC-32. */
#include "nano.h"

#define CRC_START 0xFFFFFFFFu
#define CRC_RESIDUE 0xDEBB20E3u /* what is left after a packet and its own checksum */
#define CPX_ROUTE_BYTES 2

static void send(const void *bytes, size_t size, bool last)
{
    if (nano.status || !size)
        return;
    if (!nano.config->send(nano.config->link, bytes, size, last, &nano.patience)) {
        nano.cpx_have = nano.cpx_left = 0;
        nano_fail(LINK_LOST);
    }
}

static size_t receive(void *bytes, size_t size, uint32_t *wait)
{
    /* A peer that never stops talking must not keep a call from ending. */
    if (nano.status || !nano.patience)
        return 0;
    int got = nano.config->receive(nano.config->link, bytes, size, wait);
    if (got >= 0)
        return (size_t)got;
    nano.cpx_have = nano.cpx_left = 0;
    nano_fail(LINK_LOST);
    return 0;
}

/* Serial */

static uint32_t checksum(uint32_t crc, uint8_t byte)
{
    static const uint32_t nibbles[16] = {
        0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4,
        0x4DB26158, 0x5005713C, 0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
        0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C,
    };
    crc ^= byte;
    crc = crc >> 4 ^ nibbles[crc & 15];
    return crc >> 4 ^ nibbles[crc & 15];
}

static uint32_t send_escaped(uint32_t crc, const uint8_t *bytes, size_t size)
{
    static const uint8_t escapes[2][2] = {
        {SLIP_ESCAPE, SLIP_ESCAPED_ESCAPE},
        {SLIP_ESCAPE, SLIP_ESCAPED_END},
    };
    const uint8_t *run = bytes;
    for (; size; size--, bytes++) {
        crc = checksum(crc, *bytes);
        if (*bytes == SLIP_END || *bytes == SLIP_ESCAPE) {
            send(run, (size_t)(bytes - run), false);
            send(escapes[*bytes == SLIP_END], 2, false);
            run = bytes + 1;
        }
    }
    send(run, (size_t)(bytes - run), false);
    return crc;
}

static void send_serial(const uint8_t *header, const uint8_t *body, size_t size)
{
    static const uint8_t end = SLIP_END;
    send(&end, 1, false); /* cuts off any noise, or a packet that was left half sent */
    uint32_t crc = ~send_escaped(send_escaped(CRC_START, header, HEADER_BYTES), body, size);
    const uint8_t tail[4] = {crc & 255, crc >> 8 & 255, crc >> 16 & 255, crc >> 24};
    send_escaped(0, tail, sizeof tail);
    send(&end, 1, true);
}

static size_t receive_serial(uint32_t *wait)
{
    uint32_t crc = CRC_START;
    size_t size = 0;
    bool escaped = false;
    uint8_t byte;
    while (receive(&byte, 1, size || escaped ? &nano.patience : wait)) {
        if (byte == SLIP_END) {
            if (crc == CRC_RESIDUE && size > 4 && size - 4 <= nano.capacity)
                return size - 4;
            crc = CRC_START;
            size = escaped = 0;
        } else if (byte == SLIP_ESCAPE) {
            escaped = true;
        } else {
            if (escaped)
                byte = byte == SLIP_ESCAPED_END ? SLIP_END : SLIP_ESCAPE;
            escaped = false;
            crc = checksum(crc, byte);
            if (size < nano.capacity)
                nano_buffer()[size] = byte;
            size++;
        }
    }
    return 0;
}

/* CPX */

static size_t receive_cpx(uint32_t *wait)
{
    uint8_t *header = nano.cpx_header;
    size_t size = 0;
    bool wanted = false; /* the rest of an interrupted packet is only skipped */
    for (;;) {
        size_t got;
        if (nano.cpx_left) {
            size_t most = nano.cpx_left < nano.capacity ? nano.cpx_left : nano.capacity;
            if (!(got = receive(nano_buffer() + size, most, &nano.patience)))
                return 0;
            nano.cpx_left -= got;
            size += wanted ? got : 0;
            if (wanted && !nano.cpx_left)
                return size;
            continue;
        }
        if (!(got = receive(header + nano.cpx_have, sizeof nano.cpx_header - nano.cpx_have, wait)))
            return 0;
        if ((nano.cpx_have += got) == sizeof nano.cpx_header) {
            unsigned length = header[0] | (unsigned)header[1] << 8;
            nano.cpx_have = 0;
            nano.cpx_left = length > CPX_ROUTE_BYTES ? length - CPX_ROUTE_BYTES : 0;
            wanted = header[3] == CPX_APP && nano.cpx_left <= nano.capacity;
        }
    }
}

void nano_send_packet(uint8_t kind, const uint8_t *body, size_t size)
{
    size_t length = CPX_ROUTE_BYTES + HEADER_BYTES + size;
    uint16_t sequence = nano.sequence_out++;
    uint8_t route =
        nano.config->framing == OUTBOARD_NANO_CPX_STM32 ? CPX_ROUTE_STM32 : CPX_ROUTE_GAP8;
    const uint8_t headers[] = {
        length & 255, length >> 8 & 255, route,          CPX_APP,
        kind,         nano.session,      sequence & 255, sequence >> 8,
    };
    if (nano.config->framing == OUTBOARD_NANO_SERIAL) {
        send_serial(headers + sizeof headers - HEADER_BYTES, body, size);
    } else {
        send(headers, sizeof headers, !size);
        send(body, size, true);
    }
}

size_t nano_receive_packet(uint32_t *wait)
{
    return nano.config->framing == OUTBOARD_NANO_SERIAL ? receive_serial(wait) : receive_cpx(wait);
}

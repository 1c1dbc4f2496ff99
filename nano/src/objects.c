/* OpenCL objects, as records in the caller's memory. */
#include "nano.h"

static uint8_t *base(void)
{
    return (uint8_t *)nano.config->objects;
}

static size_t stride(size_t extra_size)
{
    return (sizeof(struct object) + extra_size + 3) & ~(size_t)3;
}

static size_t end_of(const struct object *object)
{
    return (size_t)((const uint8_t *)object - base()) + stride(object->extra_size);
}

static struct object *at(size_t offset)
{
    return offset < nano.objects_used ? (struct object *)(void *)(base() + offset) : NULL;
}

/* Moves all the records from offset `from` on to offset `to`. */
static void slide(size_t from, size_t to)
{
    nano_move(base() + to, base() + from, nano.objects_used - from);
    nano.objects_used += to - from;
}

struct object *nano_next(enum kind kind, const struct object *after)
{
    struct object *object = at(after ? end_of(after) : 0);
    while (object && object->kind != kind)
        object = at(end_of(object));
    return object;
}

struct object *nano_find(enum kind kind, const void *handle)
{
    struct object *object = NULL;
    while ((object = nano_next(kind, object)) && nano_handle(object->id) != handle)
        continue;
    return object;
}

size_t nano_room(void)
{
    return (nano.config->objects_size & ~(size_t)3) - nano.objects_used;
}

struct object *nano_add(enum kind kind, uint32_t value, size_t extra_size)
{
    size_t offset = nano.objects_used;
    if (stride(extra_size) > nano_room())
        return NULL;
    while (kind != READ && (!++nano.last_id || nano_find(kind, nano_handle(nano.last_id))))
        continue;
    nano.objects_used += stride(extra_size);
    struct object *object = at(offset);
    object->id = nano.last_id;
    object->extra_size = extra_size;
    object->kind = kind;
    object->references = 1;
    object->value = value;
    return object;
}

/* Opens a gap of `size` bytes in an object's extra bytes. */
bool nano_grow(struct object *object, size_t offset, size_t size)
{
    size_t grown = object->extra_size + size;
    size_t more = stride(grown) - stride(object->extra_size);
    if (more > nano_room() || grown > UINT16_MAX)
        return false;
    slide(end_of(object), end_of(object) + more);
    nano_move(object->extra + offset + size, object->extra + offset, object->extra_size - offset);
    object->extra_size = grown;
    return true;
}

void nano_remove(struct object *object)
{
    slide(end_of(object), (size_t)((uint8_t *)object - base()));
}

bool nano_only_reads_remain(void)
{
    struct object *object = at(0);
    while (object && object->kind == READ)
        object = at(end_of(object));
    return !object;
}

void nano_move(void *target, const void *source, size_t size)
{
    uint8_t *to = target;
    const uint8_t *from = source;
    if ((uintptr_t)to < (uintptr_t)from) {
        while (size--)
            *to++ = *from++;
    } else {
        while (size--)
            to[size] = from[size];
    }
}

size_t nano_length(const char *text)
{
    size_t length = 0;
    while (text && text[length])
        length++;
    return length;
}

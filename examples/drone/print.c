#include "drone.h"

void print(const char *label, cl_int number)
{
    char text[12], *first = text + sizeof text - 1;
    cl_uint size = number < 0 ? -(cl_uint)number : (cl_uint)number;
    *first = '\0';
    do
        *--first = '0' + size % 10;
    while (size /= 10);
    if (number < 0)
        *--first = '-';
    board_print(label);
    board_print(first);
}

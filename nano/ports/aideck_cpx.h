/* Nano's link on a Crazyflie with an AI-deck, for `outboard serve --cpx`. It stands on Bitcraze's
 * CPX and FreeRTOS, and builds for the deck's GAP8 or the Crazyflie's STM32, whichever `cpx.h` is
 * on the include path. */
#ifndef OUTBOARD_NANO_AIDECK_CPX_H
#define OUTBOARD_NANO_AIDECK_CPX_H

#include <outboard_nano.h>

/* Takes over the packets of CPX_F_APP, and sets the config's callbacks and framing. Call it once,
 * after `cpxInit` and before `outboard_nano_start`. Returns false if FreeRTOS has no memory. */
bool outboard_nano_aideck_open(struct outboard_nano_config *config);

#endif

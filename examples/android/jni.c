/* For `external fun draw(pixels: IntArray, width: Int, height: Int, limit: Int): Int`, in the object
   com.example.mandelbrot.Mandelbrot. */
#include <jni.h>

#include "mandelbrot.h"

JNIEXPORT jint JNICALL Java_com_example_mandelbrot_Mandelbrot_draw(
    JNIEnv *java, jobject self, jintArray array, jint width, jint height, jint limit) {
    enum { INVALID_VALUE = -30 };
    if ((*java)->GetArrayLength(java, array) != (jlong)width * height) return INVALID_VALUE;
    jint *pixels = (*java)->GetIntArrayElements(java, array, NULL);
    if (!pixels) return INVALID_VALUE;
    jint status = mandelbrot((uint32_t *)pixels, width, height, limit);
    (*java)->ReleaseIntArrayElements(java, array, pixels, 0);
    return status;
}

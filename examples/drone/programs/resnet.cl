// ResNet-18 (He and others, 2015), for a grey frame. network.py lays out its weights.
// A feature map is square, and keeps the channels of each pixel together.

#define FRAME_WIDTH 324
#define FRAME_HEIGHT 244
#define SIDE 224  // of the middle of the frame, which is what the network sees
#define FEATURES 512
#define CLASSES 1000
#define NAME_BYTES 28
#define STRIP 7  // pixels that share each weight that is loaded; every map's side is a multiple

struct layer {
    uint at;  // in the weights, by sixteens
    ushort side, channels;  // of its input
    ushort size;
    uchar stride, rectified;
};

struct sighting {
    ushort kind, permille;
    char name[NAME_BYTES];
};

// The network learned from colour pictures, scaled by ImageNet's means and deviations.
kernel void prepare(global const uchar *frame, global float *out)
{
    int x = get_global_id(0), y = get_global_id(1);
    int place = (y + (FRAME_HEIGHT - SIDE) / 2) * FRAME_WIDTH + x + (FRAME_WIDTH - SIDE) / 2;
    float3 mean = (float3)(0.485f, 0.456f, 0.406f), deviation = (float3)(0.229f, 0.224f, 0.225f);
    vstore3((frame[place] / 255.0f - mean) / deviation, y * SIDE + x, out);
}

// A work-item applies sixteen filters to a strip of pixels. `shortcut` may be NULL.
kernel void convolve(global const float *in, global float16 *out, global const float16 *weights,
                     global const float16 *shortcut, struct layer layer)
{
    int side = layer.side, channels = layer.channels, size = layer.size, stride = layer.stride;
    int first = get_global_id(0) * STRIP, group = get_global_id(1), groups = get_global_size(1);
    int top = first / (side / stride) * stride - size / 2;
    int left = first % (side / stride) * stride - size / 2;
    global const float *zeros = (global const float *)weights;
    global const float16 *weight = weights + layer.at + group * (1 + size * size * channels);

    float16 bias = *weight++, sums[STRIP];
    #pragma unroll
    for (int i = 0; i < STRIP; i++)
        sums[i] = bias;
    for (int y = top; y < top + size; y++) {
        for (int x = left; x < left + size; x++) {
            global const float *pixels[STRIP];
            #pragma unroll
            for (int i = 0; i < STRIP; i++) {
                int column = x + i * stride;
                bool inside = 0 <= y && y < side && 0 <= column && column < side;
                pixels[i] = inside ? in + (y * side + column) * channels : zeros;
            }
            for (int channel = 0; channel < channels; channel++, weight++) {
                #pragma unroll
                for (int i = 0; i < STRIP; i++)
                    sums[i] += pixels[i][channel] * *weight;
            }
        }
    }
    #pragma unroll
    for (int i = 0; i < STRIP; i++) {
        int place = (first + i) * groups + group;
        float16 sum = shortcut ? sums[i] + shortcut[place] : sums[i];
        out[place] = layer.rectified ? fmax(sum, 0.0f) : sum;
    }
}

// Halves a rectified map, keeping the most of each 3 by 3 pixels.
kernel void pool(global const float16 *in, global float16 *out)
{
    int group = get_global_id(0), groups = get_global_size(0), side = SIDE / 4;
    int x = get_global_id(1) % side, y = get_global_id(1) / side;
    float16 most = 0;
    for (int row = max(2 * y - 1, 0); row <= 2 * y + 1; row++)
        for (int column = max(2 * x - 1, 0); column <= 2 * x + 1; column++)
            most = fmax(most, in[(row * 2 * side + column) * groups + group]);
    out[(y * side + x) * groups + group] = most;
}

kernel void average(global const float *in, global float *out)
{
    int feature = get_global_id(0), pixels = SIDE / 32 * (SIDE / 32);
    float sum = 0;
    for (int pixel = 0; pixel < pixels; pixel++)
        sum += in[pixel * FEATURES + feature];
    out[feature] = sum / pixels;
}

kernel void score(global const float *in, global float *out, global const float *weights, uint at)
{
    global const float *weight = weights + 16 * at + get_global_id(0) * (1 + FEATURES);
    float sum = *weight++;
    for (int feature = 0; feature < FEATURES; feature++)
        sum += in[feature] * weight[feature];
    out[get_global_id(0)] = sum;
}

// The best class, with its share of the softmax.
kernel void choose(global const float *scores, global struct sighting *out, global const char *names)
{
    int best = 0;
    float total = 0;
    for (int kind = 1; kind < CLASSES; kind++)
        best = scores[kind] > scores[best] ? kind : best;
    for (int kind = 0; kind < CLASSES; kind++)
        total += exp(scores[kind] - scores[best]);
    out->kind = best;
    out->permille = rint(1000 / total);
    for (int i = 0; i < NAME_BYTES; i++)
        out->name[i] = names[best * NAME_BYTES + i];
}

/** The frames of frames.c in plain Java, on one thread. */
public class Frames {
    static final int WIDTH = 320, HEIGHT = 240, FRAMES = 5;
    static final int[] counts = new int[WIDTH * HEIGHT];

    static int escape(float a, float b, int limit) {
        float r = 0, i = 0;
        int n = 0;
        for (; n < limit && r * r + i * i < 4; n++) {
            float next = r * r - i * i + a;
            i = 2 * r * i + b;
            r = next;
        }
        return n;
    }

    public static void main(String[] words) {
        int limit = Integer.parseInt(words[0]);
        long first = System.nanoTime();
        for (int frame = 0; frame < FRAMES || System.nanoTime() < first + 1e9; frame++) {
            float step = 3.0f / WIDTH * (1 - frame * 5e-4f);
            long began = System.nanoTime();
            for (int y = 0; y < HEIGHT; y++)
                for (int x = 0; x < WIDTH; x++)
                    counts[y * WIDTH + x] = escape(step * (x - 160) - 0.5f, step * (y - 120), limit);
            System.out.println(began / 1e9 + " " + System.nanoTime() / 1e9);
        }
    }
}

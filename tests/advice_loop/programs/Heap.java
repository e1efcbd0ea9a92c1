import java.util.Arrays;

/** Keeps 600 MB alive while it makes garbage. */
public class Heap {
    public static void main(String[] arguments) {
        long[][] live = new long[6000][];
        long total = 0;
        for (int round = 0; round < 100_000; round++) {
            long[] block = new long[12_500];
            Arrays.fill(block, round);
            live[round % live.length] = block;
            total += Arrays.stream(block).sum();
        }
        System.out.println(total + live[0][0]);
    }
}

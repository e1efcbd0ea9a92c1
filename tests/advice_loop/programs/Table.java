/** Fills one array of as many MiB as it is told, and goes over it again and again. */
public class Table {
    public static void main(String[] arguments) {
        long[] table = new long[Integer.parseInt(arguments[0]) << 17];
        long total = 0;
        for (long round = 0; round < 1_200_000_000L / table.length; round++) {
            for (int row = 0; row < table.length; row++) {
                table[row] += total % 7 + row;
                total += table[row] & 1;
            }
        }
        System.out.println(total);
    }
}

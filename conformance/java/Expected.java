import org.apache.kafka.common.record.internal.FileRecords;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import java.util.TreeMap;

/**
 * Prints, as JSON, what Kafka's own reader finds in every partition directory of an unpacked archive.
 * Usage: ROOT
 */
public class Expected {
    public static void main(String[] args) throws IOException {
        var root = Path.of(args[0]);
        var partitions = new TreeMap<String, List<Path>>();
        try (var files = Files.walk(root)) {
            files.filter(file -> file.getFileName().toString().matches("\\d{20}\\.log"))
                    .sorted()
                    .forEach(
                            segment ->
                                    partitions
                                            .computeIfAbsent(
                                                    root.relativize(segment.getParent()).toString(),
                                                    name -> new ArrayList<>())
                                            .add(segment));
        }
        var json = new StringJoiner(",\n", "{\n", "\n}");
        for (var partition : partitions.entrySet())
            json.add(" \"%s\": %s".formatted(partition.getKey(), totals(partition.getValue())));
        System.out.println(json);
    }

    /**
     * Control records count. A magic 0 or 1 wrapper is one batch, and its inner messages are the
     * records.
     */
    static String totals(List<Path> segments) throws IOException {
        long end = 0, batches = 0, records = 0;
        for (var segment : segments) {
            end = Long.parseLong(segment.getFileName().toString().substring(0, 20));
            var bytes = Files.readAllBytes(segment);
            try (var log = FileRecords.open(segment.toFile(), false)) {
                var iterator = log.batchIterator();
                for (int position = 0; !onlyZeros(bytes, position); batches++) {
                    var batch = iterator.next();
                    batch.ensureValid();
                    for (var inner = batch.iterator(); inner.hasNext(); inner.next()) records++;
                    end = batch.nextOffset();
                    position += batch.sizeInBytes();
                }
            }
        }
        return "{\"log_end_offset\": %d, \"batches\": %d, \"records\": %d}"
                .formatted(end, batches, records);
    }

    /**
     * True at the end of a file, and in the unused part of a preallocated one, where Kafka's reader
     * would throw.
     */
    static boolean onlyZeros(byte[] bytes, int from) {
        while (from < bytes.length && bytes[from] == 0) from++;
        return from == bytes.length;
    }
}

import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;

import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;

/**
 * Invents topics and records. The setting for a small segment was renamed in 4.1, hence
 * segmentBytesKey.
 */
record Traffic(Random random, String segmentBytesKey, int segmentBytes) {
    Traffic(long seed, int segmentBytes) {
        this(new Random(seed), "internal.segment.bytes", segmentBytes);
    }

    NewTopic topic(String name, int partitions, String... settings) {
        var config = new HashMap<>(Map.of(segmentBytesKey, Integer.toString(segmentBytes)));
        for (int i = 0; i < settings.length; i += 2) config.put(settings[i], settings[i + 1]);
        return new NewTopic(name, partitions, (short) 1).configs(config);
    }

    byte[] json() {
        return "{\"id\":%d,\"city\":\"%s\",\"amount\":%d,\"ref\":\"%016x\"}"
                .formatted(
                        random.nextInt(1_000_000),
                        List.of("Zürich", "東京", "Lagos", "Lima").get(random.nextInt(4)),
                        random.nextInt(9999),
                        random.nextLong())
                .getBytes(StandardCharsets.UTF_8);
    }

    /** Sends count batches of up to largest records, some with headers, no key or no value. */
    void batches(
            Producer<byte[], byte[]> producer,
            String topic,
            int partition,
            int count,
            int largest) {
        for (int batch = 0; batch < count; batch++) {
            for (int left = 1 + random.nextInt(largest); left > 0; left--) {
                var key =
                        random.nextInt(10) == 0 && !topic.equals("accounts")
                                ? null
                                : ("key-" + random.nextInt(300)).getBytes();
                Long time =
                        topic.startsWith("late")
                                ? System.currentTimeMillis() - random.nextInt(86_400_000)
                                : null;
                var record =
                        new ProducerRecord<>(
                                topic,
                                partition,
                                time,
                                key,
                                random.nextInt(25) == 0 ? null : json());
                if (random.nextInt(4) == 0)
                    record.headers()
                            .add("trace", Long.toHexString(random.nextLong()).getBytes())
                            .add("flag", null);
                producer.send(record);
            }
            producer.flush();
        }
    }
}

import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

import java.util.HashMap;
import java.util.Map;

/** Makes clients of one cluster. Settings are given as key, value, key, value. */
record Clients(String address) {
    Admin admin() {
        return Admin.create(config());
    }

    /** It sends only when flushed, so the caller decides where batches end. */
    KafkaProducer<byte[], byte[]> producer(Object... settings) {
        var config = config(settings);
        config.putIfAbsent("linger.ms", 1000);
        return new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
    }

    KafkaConsumer<byte[], byte[]> consumer(Object... settings) {
        var config = config(settings);
        config.put("enable.auto.commit", false);
        return new KafkaConsumer<>(
                config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    Map<String, Object> config(Object... settings) {
        var config =
                new HashMap<String, Object>(
                        Map.of("bootstrap.servers", address, "enable.metrics.push", false));
        for (int i = 0; i < settings.length; i += 2)
            config.put((String) settings[i], settings[i + 1]);
        return config;
    }
}

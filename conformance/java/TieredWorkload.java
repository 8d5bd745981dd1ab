import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.common.TopicPartition;

import java.util.List;
import java.util.Map;

/** Writes tiered topics, and later deletes records and a topic. Usage: ADDRESS write|delete */
public class TieredWorkload {
    public static void main(String[] args) throws Exception {
        var clients = new Clients(args[0]);
        if (args[1].equals("write")) write(clients);
        else
            try (var admin = clients.admin()) {
                var trimmed = new TopicPartition("trimmed", 0);
                admin.deleteRecords(Map.of(trimmed, RecordsToDelete.beforeOffset(150))).all().get();
                admin.deleteTopics(List.of("dropped")).all().get();
            }
    }

    static void write(Clients clients) throws Exception {
        var traffic = new Traffic(1, 4096);
        var topics =
                List.of(
                        tiered(traffic, "events", 3, "1"),
                        tiered(traffic, "trimmed", 1, "1"),
                        tiered(traffic, "dropped", 1, "1"),
                        tiered(traffic, "kept", 1, "-2"));
        try (var admin = clients.admin()) {
            admin.createTopics(topics).all().get();
        }
        try (var producer = clients.producer()) {
            for (var topic : topics)
                for (int partition = 0; partition < topic.numPartitions(); partition++)
                    traffic.batches(producer, topic.name(), partition, 50, 10);
        }
    }

    static NewTopic tiered(Traffic traffic, String name, int partitions, String localBytes) {
        return traffic.topic(
                name,
                partitions,
                "remote.storage.enable",
                "true",
                "local.retention.bytes",
                localBytes);
    }
}

import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;

import java.util.List;
import java.util.Map;

/**
 * Keeps a broker rolling, compacting and deleting until killed, and prints a line once under way.
 * Usage: ADDRESS SEED
 */
public class Churn {
    static final List<String> CODECS = List.of("none", "gzip", "snappy", "lz4", "zstd");

    public static void main(String[] args) throws Exception {
        var clients = new Clients(args[0]);
        var traffic = new Traffic(Long.parseLong(args[1]), 16384);
        createTopics(clients, traffic);
        var plain =
                clients.producer(
                        "compression.type", CODECS.get(traffic.random().nextInt(CODECS.size())));
        var transactional = clients.producer("transactional.id", "churn");
        var consumer = clients.consumer("group.id", "billing");
        transactional.initTransactions();
        for (long round = 0; ; round++) {
            for (int partition = 0; partition < 2; partition++)
                traffic.batches(plain, "orders", partition, 2, 30);
            traffic.batches(plain, "accounts", 0, 1, 30);
            transactional.beginTransaction();
            traffic.batches(transactional, "payments", 0, 2, 15);
            traffic.batches(transactional, "accounts", 0, 1, 10);
            if (round % 3 == 1) transactional.abortTransaction();
            else transactional.commitTransaction();
            consumer.commitSync(
                    Map.of(new TopicPartition("orders", 0), new OffsetAndMetadata(round)));
            if (round == 0) System.out.println("under way");
        }
    }

    static void createTopics(Clients clients, Traffic traffic) throws Exception {
        try (var admin = clients.admin()) {
            if (admin.listTopics().names().get().contains("orders")) return;
            admin.createTopics(
                            List.of(
                                    traffic.topic("orders", 2, "retention.bytes", "65536"),
                                    traffic.topic("payments", 1, "retention.ms", "3000"),
                                    traffic.topic(
                                            "accounts",
                                            1,
                                            "cleanup.policy",
                                            "compact",
                                            "min.cleanable.dirty.ratio",
                                            "0.01",
                                            "delete.retention.ms",
                                            "500")))
                    .all()
                    .get();
        }
    }
}

import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.admin.ScramCredentialInfo;
import org.apache.kafka.clients.admin.ScramMechanism;
import org.apache.kafka.clients.admin.UserScramCredentialUpsertion;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.TopicPartitionReplica;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.ExecutionException;
import java.util.zip.CRC32C;

/**
 * Client traffic that leaves every on-disk feature behind. Usage: ADDRESS PHASE SEED
 * SEGMENT_BYTES_KEY GROUP_PROTOCOL,... [PARTITION=LOG_DIR...]
 */
public class Workload {
    static final List<String> CODECS = List.of("gzip", "snappy", "lz4", "zstd");
    static Clients clients;
    static Traffic traffic;

    public static void main(String[] args) throws Exception {
        clients = new Clients(args[0]);
        traffic =
                new Traffic(
                        new Random(Long.parseLong(args[2]) * 31 + args[1].hashCode()),
                        args[3],
                        32768);
        try (var admin = clients.admin()) {
            switch (args[1]) {
                case "create" -> {
                    place(admin, List.of(args).subList(5, args.length));
                    create(admin);
                    everyTopic();
                    oddities(admin);
                }
                case "more" -> {
                    everyTopic();
                    groups(args[4].split(","));
                }
                case "last" -> {
                    everyTopic();
                    trim(admin);
                    openTransaction();
                }
                case "tail" -> {
                    orders(25);
                    transactions(6);
                }
                default -> throw new IllegalArgumentException(args[1]);
            }
        }
        Runtime.getRuntime().halt(0);
    }

    /** The broker refuses each move, and remembers the directory until the partition is created. */
    static void place(Admin admin, List<String> placements) throws InterruptedException {
        for (var placement : placements) {
            var parts = placement.split("=", 2);
            int dash = parts[0].lastIndexOf('-');
            int partition = Integer.parseInt(parts[0].substring(dash + 1));
            var replica = new TopicPartitionReplica(parts[0].substring(0, dash), partition, 1);
            try {
                admin.alterReplicaLogDirs(Map.of(replica, parts[1])).all().get();
            } catch (ExecutionException refusal) {
                if (!(refusal.getCause() instanceof RetriableException))
                    throw new IllegalStateException(refusal);
            }
        }
    }

    static void create(Admin admin) throws Exception {
        var topics =
                new ArrayList<>(
                        List.of(
                                traffic.topic("orders", 3),
                                traffic.topic("payments", 2),
                                traffic.topic("trimmed", 2),
                                traffic.topic("empty", 1),
                                traffic.topic(
                                        "accounts",
                                        1,
                                        "cleanup.policy",
                                        "compact",
                                        "min.cleanable.dirty.ratio",
                                        "0.01"),
                                traffic.topic(
                                        "audit", 1, "message.timestamp.type", "LogAppendTime"),
                                traffic.topic("late.v2-eu_west-1", 1),
                                traffic.topic("nested", 1),
                                traffic.topic(
                                        "large",
                                        1,
                                        traffic.segmentBytesKey(),
                                        "1073741824",
                                        "segment.index.bytes",
                                        "10485760"),
                                traffic.topic("dropped", 1)));
        for (var codec : CODECS) topics.add(traffic.topic("codec-" + codec, 1));
        admin.createTopics(topics).all().get();
        admin.alterClientQuotas(
                        List.of(
                                new ClientQuotaAlteration(
                                        new ClientQuotaEntity(Map.of("user", "billing")),
                                        List.of(
                                                new ClientQuotaAlteration.Op(
                                                        "producer_byte_rate", 1e6)))))
                .all()
                .get();
        admin.alterUserScramCredentials(
                        List.of(
                                new UserScramCredentialUpsertion(
                                        "billing",
                                        new ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096),
                                        "example")))
                .all()
                .get();
        admin.createAcls(
                        List.of(
                                new AclBinding(
                                        new ResourcePattern(
                                                ResourceType.TOPIC, "dropped", PatternType.LITERAL),
                                        new AccessControlEntry(
                                                "User:billing",
                                                "*",
                                                AclOperation.READ,
                                                AclPermissionType.ALLOW))))
                .all()
                .get();
    }

    static void orders(int count) {
        try (var producer = clients.producer()) {
            for (int partition = 0; partition < 3; partition++)
                traffic.batches(producer, "orders", partition, count, 20);
        }
    }

    static void transactions(int count) {
        try (var producer = clients.producer("transactional.id", "settle-" + count)) {
            producer.initTransactions();
            for (int i = 0; i < count; i++) {
                producer.beginTransaction();
                traffic.batches(producer, "payments", 0, 2, 15);
                traffic.batches(producer, "payments", 1, 1, 15);
                traffic.batches(producer, "accounts", 0, 1, 10);
                if (i % 3 == 1) producer.abortTransaction();
                else producer.commitTransaction();
            }
        }
    }

    static void everyTopic() {
        orders(50);
        transactions(24);
        try (var producer = clients.producer("enable.idempotence", false)) {
            for (var topic : List.of("audit", "late.v2-eu_west-1", "accounts", "trimmed"))
                traffic.batches(producer, topic, 0, 40, 20);
            traffic.batches(producer, "trimmed", 1, 10, 20);
        }
        for (var codec : CODECS)
            try (var producer = clients.producer("compression.type", codec)) {
                traffic.batches(producer, "codec-" + codec, 0, 25, 60);
            }
    }

    static void oddities(Admin admin) throws Exception {
        try (var producer = clients.producer()) {
            var large = new byte[900_000];
            for (int i = 0; i < large.length; i++) large[i] = (byte) (i % 251);
            producer.send(new ProducerRecord<>("large", 0, null, large));
            traffic.batches(producer, "large", 0, 10, 5);
            traffic.batches(producer, "dropped", 0, 3, 5);
            for (int i = 0; i < 60; i++) {
                producer.send(new ProducerRecord<>("nested", 0, null, validBatch(i + 1)));
                producer.flush();
            }
        }
        admin.deleteTopics(List.of("dropped")).all().get();
    }

    /**
     * A complete one-record batch, to be stored as a record's value: bait for a scan that hunts for
     * the next batch.
     */
    static byte[] validBatch(long baseOffset) {
        var record = new byte[] {20, 0, 0, 0, 1, 8, 'b', 'a', 'i', 't', 0};
        var batch =
                ByteBuffer.allocate(61 + record.length)
                        .putLong(baseOffset)
                        .putInt(49 + record.length)
                        .putInt(0)
                        .put((byte) 2)
                        .putInt(0)
                        .putShort((short) 0)
                        .putInt(0)
                        .putLong(0)
                        .putLong(0)
                        .putLong(-1)
                        .putShort((short) -1)
                        .putInt(-1)
                        .putInt(1)
                        .put(record);
        var crc = new CRC32C();
        crc.update(batch.array(), 21, batch.capacity() - 21);
        return batch.putInt(17, (int) crc.getValue()).array();
    }

    @SuppressWarnings("removal")
    static void groups(String[] protocols) throws Exception {
        for (var protocol : protocols)
            try (var consumer =
                    clients.consumer(
                            "group.id",
                            "billing-" + protocol,
                            "group.protocol",
                            protocol,
                            "auto.offset.reset",
                            "earliest",
                            "max.poll.records",
                            400)) {
                consumer.subscribe(List.of("orders"));
                for (int polls = 0; polls < 4; )
                    if (!consumer.poll(Duration.ofMillis(200)).isEmpty()) {
                        consumer.commitSync();
                        polls++;
                    }
            }
        try (var producer = clients.producer("transactional.id", "relay")) {
            producer.initTransactions();
            for (long offset : new long[] {7, 9}) {
                producer.beginTransaction();
                producer.sendOffsetsToTransaction(
                        Map.of(
                                new TopicPartition("audit", 0),
                                new OffsetAndMetadata(offset, "note")),
                        new ConsumerGroupMetadata("relay"));
                if (offset == 7) producer.commitTransaction();
                else producer.abortTransaction();
            }
        }
    }

    static void trim(Admin admin) throws Exception {
        admin.deleteRecords(
                        Map.of(
                                new TopicPartition("trimmed", 0),
                                RecordsToDelete.beforeOffset(555),
                                new TopicPartition("trimmed", 1),
                                RecordsToDelete.beforeOffset(-1)))
                .all()
                .get();
    }

    static void openTransaction() {
        var producer =
                clients.producer(
                        "transactional.id", "abandoned", "transaction.timeout.ms", 900_000);
        producer.initTransactions();
        producer.beginTransaction();
        traffic.batches(producer, "payments", 1, 2, 5);
    }
}

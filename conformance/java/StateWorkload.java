import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.ProducerState;
import org.apache.kafka.clients.admin.ScramCredentialInfo;
import org.apache.kafka.clients.admin.ScramMechanism;
import org.apache.kafka.clients.admin.UserScramCredentialDeletion;
import org.apache.kafka.clients.admin.UserScramCredentialUpsertion;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.message.ProduceRequestData;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.record.internal.SimpleRecord;
import org.apache.kafka.common.requests.AbstractRequest;
import org.apache.kafka.common.requests.AbstractResponse;
import org.apache.kafka.common.requests.ProduceRequest;
import org.apache.kafka.common.requests.RequestHeader;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

import java.io.DataInputStream;
import java.io.IOException;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Leaves state that can only be known by replaying changes in order. Usage: ADDRESS */
public class StateWorkload {
    /** The last version that never adds a partition to a transaction by itself. */
    static final short PRODUCE_VERSION = 11;

    static Clients clients;
    static Admin admin;
    static final Traffic traffic = new Traffic(1, 32768);

    public static void main(String[] args) throws Exception {
        clients = new Clients(args[0]);
        admin = clients.admin();
        admin.createTopics(
                        List.of(
                                traffic.topic(
                                        "orders",
                                        2,
                                        "retention.ms",
                                        "86400000",
                                        "max.message.bytes",
                                        "500000"),
                                traffic.topic("payments", 2),
                                traffic.topic("reborn", 3, "cleanup.policy", "compact"),
                                traffic.topic("dropped", 1)))
                .all()
                .get();
        try (var producer = clients.producer()) {
            for (int partition = 0; partition < 2; partition++)
                traffic.batches(producer, "orders", partition, 10, 10);
        }
        access();
        groups();
        transactions();
        configs();
        admin.deleteTopics(List.of("reborn", "dropped")).all().get();
        admin.createTopics(List.of(traffic.topic("reborn", 1))).all().get();
        admin.createPartitions(Map.of("orders", NewPartitions.increaseTo(3))).all().get();
        Runtime.getRuntime().halt(0); // closing the producers would end their transactions
    }

    /** A null value removes the setting. */
    static void configure(ConfigResource.Type type, String name, String key, String value)
            throws Exception {
        var operation =
                new AlterConfigOp(
                        new ConfigEntry(key, value),
                        value == null ? AlterConfigOp.OpType.DELETE : AlterConfigOp.OpType.SET);
        admin.incrementalAlterConfigs(Map.of(new ConfigResource(type, name), List.of(operation)))
                .all()
                .get();
    }

    static void configs() throws Exception {
        configure(ConfigResource.Type.TOPIC, "orders", "retention.ms", "-1");
        configure(ConfigResource.Type.TOPIC, "orders", "max.message.bytes", null);
        configure(ConfigResource.Type.BROKER, "", "log.cleaner.threads", "2");
        configure(
                ConfigResource.Type.BROKER,
                "1",
                "listener.name.plaintext.ssl.key.password",
                "example-secret");
    }

    static AclBinding acl(
            String topic,
            PatternType pattern,
            String user,
            AclOperation operation,
            AclPermissionType permission) {
        return new AclBinding(
                new ResourcePattern(ResourceType.TOPIC, topic, pattern),
                new AccessControlEntry("User:" + user, "*", operation, permission));
    }

    /** A null value removes the quota. */
    static void quota(Map<String, String> entity, String key, Double value) throws Exception {
        admin.alterClientQuotas(
                        List.of(
                                new ClientQuotaAlteration(
                                        new ClientQuotaEntity(entity),
                                        List.of(new ClientQuotaAlteration.Op(key, value)))))
                .all()
                .get();
    }

    static void access() throws Exception {
        var revoked =
                acl(
                        "orders",
                        PatternType.LITERAL,
                        "former",
                        AclOperation.WRITE,
                        AclPermissionType.ALLOW);
        admin.createAcls(
                        List.of(
                                revoked,
                                acl(
                                        "orders",
                                        PatternType.LITERAL,
                                        "billing",
                                        AclOperation.READ,
                                        AclPermissionType.ALLOW),
                                acl(
                                        "pay",
                                        PatternType.PREFIXED,
                                        "billing",
                                        AclOperation.WRITE,
                                        AclPermissionType.DENY)))
                .all()
                .get();
        admin.deleteAcls(List.of(revoked.toFilter())).all().get();
        quota(Map.of("user", "billing"), "producer_byte_rate", 1e6);
        quota(Map.of("user", "billing"), "producer_byte_rate", 2e6);
        quota(Map.of("user", "billing", "client-id", "reports"), "consumer_byte_rate", 5e5);
        quota(Map.of("user", "former"), "producer_byte_rate", 1e3);
        quota(Map.of("user", "former"), "producer_byte_rate", null);
        for (var user : List.of("billing", "former"))
            admin.alterUserScramCredentials(
                            List.of(
                                    new UserScramCredentialUpsertion(
                                            user,
                                            new ScramCredentialInfo(
                                                    ScramMechanism.SCRAM_SHA_256, 4096),
                                            "example")))
                    .all()
                    .get();
        admin.alterUserScramCredentials(
                        List.of(
                                new UserScramCredentialDeletion(
                                        "former", ScramMechanism.SCRAM_SHA_256)))
                .all()
                .get();
    }

    static Map<TopicPartition, OffsetAndMetadata> at(String topic, int partition, long offset) {
        return Map.of(new TopicPartition(topic, partition), new OffsetAndMetadata(offset));
    }

    static void groups() throws Exception {
        for (var group : List.of("billing", "retired"))
            try (var consumer = clients.consumer("group.id", group)) {
                for (var offsets :
                        List.of(
                                at("orders", 0, 5),
                                at("orders", 0, 21),
                                at("orders", 1, 13),
                                at("dropped", 0, 0))) consumer.commitSync(offsets);
            }
        admin.deleteConsumerGroups(List.of("retired")).all().get();
    }

    static KafkaProducer<byte[], byte[]> begin(String transactionalId) {
        var producer =
                clients.producer(
                        "transactional.id", transactionalId, "transaction.timeout.ms", 900_000);
        producer.initTransactions();
        producer.beginTransaction();
        return producer;
    }

    @SuppressWarnings("removal")
    static void transactions() throws Exception {
        var late = begin("late");
        traffic.batches(late, "payments", 0, 2, 5);
        late.commitTransaction();
        writeAfterCommit("late", new TopicPartition("payments", 0));

        var abandoned = begin("abandoned");
        traffic.batches(abandoned, "payments", 1, 2, 5);
        abandoned.sendOffsetsToTransaction(
                at("orders", 0, 30), new ConsumerGroupMetadata("billing"));

        var settle = begin("settle");
        for (int partition = 0; partition < 2; partition++)
            traffic.batches(settle, "payments", partition, 2, 5);
        settle.sendOffsetsToTransaction(at("orders", 1, 7), new ConsumerGroupMetadata("relay"));
        settle.commitTransaction();
    }

    /**
     * Makes a transaction hang as a delayed request does: its batch arrives after the marker. No
     * client will send that.
     */
    static void writeAfterCommit(String transactionalId, TopicPartition partition)
            throws Exception {
        ProducerState state;
        do {
            Thread.sleep(200); // the marker is written after the commit returns
            state =
                    admin.describeProducers(List.of(partition))
                            .partitionResult(partition)
                            .get()
                            .activeProducers()
                            .get(0);
        } while (state.currentTransactionStartOffset().isPresent());
        var records =
                MemoryRecords.withTransactionalRecords(
                        Compression.NONE,
                        state.producerId(),
                        (short) state.producerEpoch(),
                        state.lastSequence() + 1,
                        new SimpleRecord(
                                System.currentTimeMillis(), "delayed".getBytes(), traffic.json()));
        var data =
                new ProduceRequestData()
                        .setTransactionalId(transactionalId)
                        .setAcks((short) -1)
                        .setTimeoutMs(10_000);
        data.topicData()
                .add(
                        new ProduceRequestData.TopicProduceData()
                                .setName(partition.topic())
                                .setPartitionData(
                                        List.of(
                                                new ProduceRequestData.PartitionProduceData()
                                                        .setIndex(partition.partition())
                                                        .setRecords(records))));
        var errors = exchange(new ProduceRequest(data, PRODUCE_VERSION)).errorCounts();
        if (!errors.keySet().equals(Set.of(Errors.NONE)))
            throw new IllegalStateException("the late batch was refused: " + errors);
    }

    static AbstractResponse exchange(AbstractRequest request) throws IOException {
        var header = new RequestHeader(request.apiKey(), request.version(), "late", 1);
        var bytes = request.serializeWithHeader(header);
        var hostAndPort = clients.address().split(":");
        try (var socket = new Socket(hostAndPort[0], Integer.parseInt(hostAndPort[1]))) {
            socket.getOutputStream()
                    .write(
                            ByteBuffer.allocate(4 + bytes.remaining())
                                    .putInt(bytes.remaining())
                                    .put(bytes)
                                    .array());
            var input = new DataInputStream(socket.getInputStream());
            return AbstractResponse.parseResponse(
                    ByteBuffer.wrap(input.readNBytes(input.readInt())), header);
        }
    }
}

import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;

import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.ListTopicsOptions;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.admin.ScramCredentialInfo;
import org.apache.kafka.clients.admin.ScramMechanism;
import org.apache.kafka.clients.admin.UserScramCredentialUpsertion;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;
import org.apache.kafka.common.security.scram.ScramLoginModule;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.Future;

/**
 * Answers each line of JSON on stdin with one on stdout, for client.py. Every topic has one
 * partition. Usage: ADDRESSES
 */
public class Client {
    static final ObjectMapper JSON = new ObjectMapper();
    static final int PATIENCE_MS = 30_000;
    static Clients clients;

    public static void main(String[] args) throws IOException {
        clients = new Clients(args[0]);
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (var line = input.readLine(); line != null; line = input.readLine()) {
            Object reply;
            try {
                reply = AdminReport.object("result", answer(JSON.readTree(line)));
            } catch (Exception failure) {
                reply = Map.of("error", failure.toString());
            }
            System.out.println(JSON.writeValueAsString(reply));
        }
    }

    /** Each request has a new client, since brokers come and go. */
    static Object answer(JsonNode request) throws Exception {
        var partition = new TopicPartition(request.get("topic").asText(), 0);
        var operation = request.get("op").asText();
        if (operation.equals("send")) return send(partition.topic(), request.get("batches"));
        if (operation.equals("read")) return read(partition, request.get("login"));
        try (var admin = clients.admin()) {
            return administer(admin, partition, request);
        }
    }

    static Object administer(Admin admin, TopicPartition partition, JsonNode request)
            throws Exception {
        var topic = partition.topic();
        var replicas =
                JSON.convertValue(request.get("replicas"), new TypeReference<List<Integer>>() {});
        var configs =
                JSON.convertValue(
                        request.get("configs"), new TypeReference<Map<String, String>>() {});
        return switch (request.get("op").asText()) {
            case "create" ->
                    admin.createTopics(
                                    List.of(
                                            new NewTopic(topic, Map.of(0, replicas))
                                                    .configs(configs)))
                            .all()
                            .get();
            case "configure" -> configure(admin, topic, configs);
            case "reassign" ->
                    admin.alterPartitionReassignments(
                                    Map.of(
                                            partition,
                                            Optional.of(new NewPartitionReassignment(replicas))))
                            .all()
                            .get();
            case "describe" ->
                    AdminReport.partition(
                            admin.describeTopics(List.of(topic))
                                    .allTopicNames()
                                    .get()
                                    .get(topic)
                                    .partitions()
                                    .get(0));
            case "delete" -> admin.deleteTopics(List.of(topic)).all().get();
            case "delete-records" -> {
                var records = RecordsToDelete.beforeOffset(request.get("offset").asLong());
                yield admin.deleteRecords(Map.of(partition, records)).all().get();
            }
            case "commit" -> {
                var offset = new OffsetAndMetadata(request.get("offset").asLong());
                var group = request.get("group").asText();
                yield admin.alterConsumerGroupOffsets(group, Map.of(partition, offset)).all().get();
            }
            case "admit" -> admit(admin, topic, request.get("login"));
            case "state" -> state(admin);
            default -> throw new IllegalArgumentException(request.toString());
        };
    }

    static Void configure(Admin admin, String topic, Map<String, String> configs) throws Exception {
        var operations = new ArrayList<AlterConfigOp>();
        configs.forEach(
                (key, value) ->
                        operations.add(
                                new AlterConfigOp(
                                        new ConfigEntry(key, value), AlterConfigOp.OpType.SET)));
        return admin.incrementalAlterConfigs(
                        Map.of(new ConfigResource(ConfigResource.Type.TOPIC, topic), operations))
                .all()
                .get();
    }

    static Void admit(Admin admin, String topic, JsonNode login) throws Exception {
        String user = login.get(0).asText(), password = login.get(1).asText();
        var scram = new ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096);
        var credential = new UserScramCredentialUpsertion(user, scram, password);
        admin.alterUserScramCredentials(List.of(credential)).all().get();
        var rate = new ClientQuotaAlteration.Op("consumer_byte_rate", 1e9);
        var entity = new ClientQuotaEntity(Map.of("user", user));
        admin.alterClientQuotas(List.of(new ClientQuotaAlteration(entity, List.of(rate))))
                .all()
                .get();
        var resource = new ResourcePattern(ResourceType.TOPIC, topic, PatternType.LITERAL);
        var entry =
                new AccessControlEntry(
                        "User:" + user, "*", AclOperation.READ, AclPermissionType.ALLOW);
        return admin.createAcls(List.of(new AclBinding(resource, entry))).all().get();
    }

    static Map<String, Object> state(Admin admin) throws Exception {
        var ids = new TreeMap<String, String>();
        var listings = admin.listTopics(new ListTopicsOptions().listInternal(true)).listings();
        for (var topic : listings.get()) ids.put(topic.name(), topic.topicId().toString());
        return AdminReport.object(
                "topic_ids", ids,
                "features", AdminReport.features(admin),
                "configs", AdminReport.configs(admin, ids.keySet(), List.of()),
                "acls", AdminReport.acls(admin),
                "quotas", AdminReport.quotas(admin),
                "scram_users", AdminReport.scramUsers(admin),
                "group_offsets", AdminReport.groupOffsets(admin));
    }

    /** Returns the offset of each record. */
    static List<Long> send(String topic, JsonNode batches) throws Exception {
        var sent = new ArrayList<Future<RecordMetadata>>();
        try (var producer = clients.producer()) {
            for (var batch : batches) {
                for (var record : batch)
                    sent.add(
                            producer.send(
                                    new ProducerRecord<>(
                                            topic,
                                            0,
                                            record.get(0).asText().getBytes(),
                                            record.get(1).isNull()
                                                    ? null
                                                    : record.get(1).asText().getBytes())));
                producer.flush();
            }
        }
        var offsets = new ArrayList<Long>();
        for (var receipt : sent) offsets.add(receipt.get().offset());
        return offsets;
    }

    /** Returns the offset, key and value of each record up to the high watermark. */
    static List<Object> read(TopicPartition partition, JsonNode login) {
        var rows = new ArrayList<Object>();
        var settings =
                new ArrayList<Object>(
                        List.of("auto.offset.reset", "earliest", "fetch.max.wait.ms", 10));
        if (!login.isNull()) {
            var jaas =
                    "%s required username=%s password=%s;"
                            .formatted(
                                    ScramLoginModule.class.getName(), login.get(0), login.get(1));
            settings.addAll(List.of("security.protocol", "SASL_PLAINTEXT"));
            settings.addAll(List.of("sasl.mechanism", "SCRAM-SHA-256", "sasl.jaas.config", jaas));
        }
        try (var consumer = clients.consumer(settings.toArray())) {
            consumer.assign(List.of(partition));
            long end = consumer.endOffsets(List.of(partition)).get(partition);
            long deadline = System.currentTimeMillis() + PATIENCE_MS;
            while (consumer.position(partition) < end) {
                if (System.currentTimeMillis() > deadline)
                    throw new IllegalStateException(
                            "consumer stuck at offset " + consumer.position(partition));
                for (var record : consumer.poll(Duration.ofMillis(100)))
                    rows.add(
                            Arrays.asList(
                                    record.offset(),
                                    record.key() == null ? null : new String(record.key()),
                                    record.value() == null ? null : new String(record.value())));
            }
        }
        return rows;
    }
}

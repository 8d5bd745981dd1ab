import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;

import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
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
            try (var admin = clients.admin()) { // a new one each time, since brokers come and go
                reply = AdminReport.object("result", answer(admin, JSON.readTree(line)));
            } catch (Exception failure) {
                reply = Map.of("error", failure.toString());
            }
            System.out.println(JSON.writeValueAsString(reply));
        }
    }

    static Object answer(Admin admin, JsonNode request) throws Exception {
        var topic = request.get("topic").asText();
        var partition = new TopicPartition(topic, 0);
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
            case "send" -> send(topic, request.get("batches"));
            case "read" -> read(partition);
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
    static List<Object> read(TopicPartition partition) {
        var rows = new ArrayList<Object>();
        try (var consumer =
                clients.consumer("auto.offset.reset", "earliest", "fetch.max.wait.ms", 10)) {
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

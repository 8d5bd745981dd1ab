import com.fasterxml.jackson.databind.ObjectMapper;

import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.ListTopicsOptions;
import org.apache.kafka.clients.admin.ProducerState;
import org.apache.kafka.clients.admin.TopicDescription;
import org.apache.kafka.clients.admin.TransactionListing;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.TopicPartitionInfo;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclBindingFilter;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.quota.ClientQuotaFilter;

import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;

/** Prints, as JSON, what the admin API says of a cluster. Usage: ADDRESS */
public class AdminReport {
    public static void main(String[] args) throws Exception {
        try (var admin = new Clients(args[0]).admin()) {
            var names = admin.listTopics(new ListTopicsOptions().listInternal(true)).names().get();
            var topics = new TreeMap<>(admin.describeTopics(names).allTopicNames().get()).values();
            var partitions =
                    topics.stream()
                            .flatMap(
                                    topic ->
                                            topic.partitions().stream()
                                                    .map(
                                                            info ->
                                                                    new TopicPartition(
                                                                            topic.name(),
                                                                            info.partition())))
                            .toList();
            var brokers = admin.describeCluster().nodes().get();
            var report =
                    object(
                            "cluster_id", admin.describeCluster().clusterId().get(),
                            "brokers",
                                    brokers.stream()
                                            .map(
                                                    node ->
                                                            object(
                                                                    "id",
                                                                    node.id(),
                                                                    "host",
                                                                    node.host(),
                                                                    "port",
                                                                    node.port(),
                                                                    "rack",
                                                                    node.rack()))
                                            .toList(),
                            "features", features(admin),
                            "topics", topics.stream().map(AdminReport::topic).toList(),
                            "configs", configs(admin, names, brokers),
                            "acls", acls(admin),
                            "quotas", quotas(admin),
                            "scram_users", scramUsers(admin),
                            "group_offsets", groupOffsets(admin),
                            "transactions", transactions(admin),
                            "producers", producers(admin, partitions),
                            "metadata_end_offset",
                                    admin.describeMetadataQuorum()
                                            .quorumInfo()
                                            .get()
                                            .highWatermark());
            System.out.println(new ObjectMapper().writeValueAsString(report));
        }
    }

    /** A JSON object from key, value, key, value. It keeps their order, and allows null. */
    static Map<String, Object> object(Object... fields) {
        var object = new LinkedHashMap<String, Object>();
        for (int i = 0; i < fields.length; i += 2) object.put((String) fields[i], fields[i + 1]);
        return object;
    }

    static Map<String, Short> features(Admin admin) throws Exception {
        var levels = new TreeMap<String, Short>();
        admin.describeFeatures()
                .featureMetadata()
                .get()
                .finalizedFeatures()
                .forEach((name, range) -> levels.put(name, range.maxVersionLevel()));
        return levels;
    }

    static List<Integer> ids(List<Node> nodes) {
        return nodes == null ? null : nodes.stream().map(Node::id).toList();
    }

    static Map<String, Object> partition(TopicPartitionInfo info) {
        return object(
                "partition",
                info.partition(),
                "leader",
                info.leader() == null ? -1 : info.leader().id(),
                "replicas",
                ids(info.replicas()),
                "isr",
                ids(info.isr()),
                "eligible_leaders",
                ids(info.elr()));
    }

    static Map<String, Object> topic(TopicDescription topic) {
        return object(
                "name",
                topic.name(),
                "id",
                topic.topicId().toString(),
                "partitions",
                topic.partitions().stream().map(AdminReport::partition).toList());
    }

    /**
     * Only what was set on the resource itself. The broker named "" is the default for all, and a
     * secret is null.
     */
    static List<Object> configs(Admin admin, Set<String> topics, Collection<Node> brokers)
            throws Exception {
        var sources = new LinkedHashMap<ConfigResource, ConfigEntry.ConfigSource>();
        sources.put(
                new ConfigResource(ConfigResource.Type.BROKER, ""),
                ConfigEntry.ConfigSource.DYNAMIC_DEFAULT_BROKER_CONFIG);
        for (var broker : brokers)
            sources.put(
                    new ConfigResource(ConfigResource.Type.BROKER, broker.idString()),
                    ConfigEntry.ConfigSource.DYNAMIC_BROKER_CONFIG);
        for (var topic : new TreeSet<>(topics))
            sources.put(
                    new ConfigResource(ConfigResource.Type.TOPIC, topic),
                    ConfigEntry.ConfigSource.DYNAMIC_TOPIC_CONFIG);
        var described = admin.describeConfigs(sources.keySet()).all().get();
        var rows = new ArrayList<Object>();
        sources.forEach(
                (resource, source) -> {
                    var values = new TreeMap<String, String>();
                    for (var entry : described.get(resource).entries())
                        if (entry.source() == source) values.put(entry.name(), entry.value());
                    rows.add(
                            object(
                                    "type",
                                    resource.type(),
                                    "name",
                                    resource.name(),
                                    "values",
                                    values));
                });
        return rows;
    }

    static List<Map<String, Object>> acls(Admin admin) throws Exception {
        return admin.describeAcls(AclBindingFilter.ANY).values().get().stream()
                .sorted(Comparator.comparing(AclBinding::toString))
                .map(AdminReport::acl)
                .toList();
    }

    static Map<String, Object> acl(AclBinding acl) {
        return object(
                "resource_type",
                acl.pattern().resourceType(),
                "resource_name",
                acl.pattern().name(),
                "pattern_type",
                acl.pattern().patternType(),
                "principal",
                acl.entry().principal(),
                "host",
                acl.entry().host(),
                "operation",
                acl.entry().operation(),
                "permission",
                acl.entry().permissionType());
    }

    static List<Map<String, Object>> quotas(Admin admin) throws Exception {
        return admin
                .describeClientQuotas(ClientQuotaFilter.all())
                .entities()
                .get()
                .entrySet()
                .stream()
                .map(
                        quota ->
                                object(
                                        "entity",
                                        new TreeMap<>(quota.getKey().entries()),
                                        "values",
                                        new TreeMap<>(quota.getValue())))
                .sorted(Comparator.comparing(Object::toString))
                .toList();
    }

    static List<Object> scramUsers(Admin admin) throws Exception {
        var rows = new ArrayList<Object>();
        for (var user : new TreeMap<>(admin.describeUserScramCredentials().all().get()).values())
            for (var info : user.credentialInfos())
                rows.add(
                        object(
                                "name",
                                user.name(),
                                "mechanism",
                                info.mechanism().mechanismName(),
                                "iterations",
                                info.iterations()));
        return rows;
    }

    @SuppressWarnings("removal")
    static List<Map<String, Object>> groupOffsets(Admin admin) throws Exception {
        var rows = new ArrayList<Map<String, Object>>();
        for (var group : admin.listConsumerGroups().all().get())
            admin.listConsumerGroupOffsets(group.groupId())
                    .partitionsToOffsetAndMetadata()
                    .get()
                    .forEach(
                            (partition, at) ->
                                    rows.add(
                                            object(
                                                    "group",
                                                    group.groupId(),
                                                    "topic",
                                                    partition.topic(),
                                                    "partition",
                                                    partition.partition(),
                                                    "offset",
                                                    at.offset())));
        rows.sort(Comparator.comparing(Object::toString));
        return rows;
    }

    static List<Object> transactions(Admin admin) throws Exception {
        var ids =
                admin.listTransactions().all().get().stream()
                        .map(TransactionListing::transactionalId)
                        .toList();
        var rows = new ArrayList<Object>();
        new TreeMap<>(admin.describeTransactions(ids).all().get())
                .forEach(
                        (id, state) ->
                                rows.add(
                                        object(
                                                "transactional_id",
                                                id,
                                                "state",
                                                state.state().toString(),
                                                "producer_id",
                                                state.producerId(),
                                                "producer_epoch",
                                                state.producerEpoch(),
                                                "partitions",
                                                state.topicPartitions().stream()
                                                        .map(TopicPartition::toString)
                                                        .sorted()
                                                        .toList())));
        return rows;
    }

    /** Each partition's producer state. */
    static Map<String, Object> producers(Admin admin, Collection<TopicPartition> partitions)
            throws Exception {
        var states = new TreeMap<String, Object>();
        admin.describeProducers(partitions)
                .all()
                .get()
                .forEach(
                        (partition, state) ->
                                states.put(
                                        partition.toString(),
                                        state.activeProducers().stream()
                                                .sorted(
                                                        Comparator.comparing(
                                                                ProducerState::producerId))
                                                .map(AdminReport::producer)
                                                .toList()));
        return states;
    }

    static Map<String, Object> producer(ProducerState state) {
        var open = state.currentTransactionStartOffset();
        return object(
                "producer_id",
                state.producerId(),
                "producer_epoch",
                state.producerEpoch(),
                "last_sequence",
                state.lastSequence(),
                "last_timestamp",
                state.lastTimestamp(),
                "coordinator_epoch",
                state.coordinatorEpoch().orElse(-1),
                "open_transaction_from",
                open.isPresent() ? open.getAsLong() : null);
    }
}

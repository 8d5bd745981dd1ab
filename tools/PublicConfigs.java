import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import kafka.server.KafkaConfig;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.storage.internals.log.LogConfig;

/** Prints the kind and name of each config, and whether DescribeConfigs shows its value. */
public class PublicConfigs {
    static final String SERVER = "org.apache.kafka.server.config.";

    public static void main(String[] args) throws Exception {
        Set<String> brokerNames = new TreeSet<>(KafkaConfig.configDef().names());
        for (String quotas : List.of(SERVER + "QuotaConfig", SERVER + "QuotaConfigs")) {
            if (call(quotas, "brokerQuotaConfigs") instanceof ConfigDef defined) {
                brokerNames.addAll(defined.names());
            }
        }
        for (String name : brokerNames) {
            print("broker", name, isShownForBroker(name));
            print("mechanism", name, isShownForBroker("listener.name.listener.mechanism." + name));
        }
        LogConfig.configKeys().forEach((name, key) -> print("topic", name, isShown(key.type)));
        String groups = "org.apache.kafka.coordinator.group.GroupConfig";
        if (call(groups, "configNames") instanceof Collection<?> names) {
            var configType = Class.forName(groups).getMethod("configType", String.class);
            for (Object name : names) {
                var type = (java.util.Optional<?>) configType.invoke(null, name);
                print("group", (String) name, type.filter(PublicConfigs::isShown).isPresent());
            }
        }
    }

    static boolean isShownForBroker(String name) {
        return !KafkaConfig.maybeSensitive(KafkaConfig.configType(name));
    }

    static boolean isShown(Object type) {
        return type != ConfigDef.Type.PASSWORD;
    }

    /** Null where this release lacks the class. */
    static Object call(String className, String method) throws Exception {
        try {
            return Class.forName(className).getMethod(method).invoke(null);
        } catch (ClassNotFoundException absent) {
            return null;
        }
    }

    static void print(String kind, String name, boolean isShown) {
        System.out.println(kind + " " + name + (isShown ? " shown" : " hidden"));
    }
}

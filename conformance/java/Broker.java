import org.apache.kafka.common.utils.Utils;

import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.util.Properties;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/**
 * Runs a server of any release from 2.8 on, as kafka.Kafka does, and halts when standard input
 * ends. Usage: PROPERTIES
 */
public class Broker {
    public static void main(String[] args) {
        new Thread(Broker::haltAtEndOfInput).start();
        try {
            var properties = Utils.loadProps(args[0]);
            var server = build(properties);
            Runtime.getRuntime().addShutdownHook(new Thread(server::shutdown));
            server.startup();
            if (Boolean.getBoolean("retention.at.once")) scheduleRetention(server, properties);
            System.err.println("BROKER: startup finished");
            server.awaitShutdown();
        } catch (Throwable fatal) {
            (fatal instanceof InvocationTargetException ? fatal.getCause() : fatal).printStackTrace();
            Runtime.getRuntime().halt(1);
        }
        System.exit(0);
    }

    static void haltAtEndOfInput() {
        try {
            System.in.readAllBytes();
        } catch (IOException failure) {
            failure.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    /** The servers' constructors differ by release and mode, and this private method does not. */
    static kafka.server.Server build(Properties properties) throws ReflectiveOperationException {
        var launcher = Class.forName("kafka.Kafka$");
        var build = launcher.getDeclaredMethod("buildServer", Properties.class);
        build.setAccessible(true);
        return (kafka.server.Server) build.invoke(launcher.getField("MODULE$").get(null), properties);
    }

    /** Before 3.8, no setting shortens the 30 seconds until retention's first pass. */
    static void scheduleRetention(Object server, Properties properties) throws Exception {
        var broker =
                properties.containsKey("process.roles")
                        ? ((scala.Option<?>) call(server, "broker")).get()
                        : server;
        var logManager = call(broker, "logManager");
        long intervalMs = Long.parseLong(properties.getProperty("log.retention.check.interval.ms"));
        Runnable pass =
                () -> {
                    try {
                        call(logManager, "cleanupLogs");
                    } catch (ReflectiveOperationException failure) {
                        failure.getCause().printStackTrace();
                    }
                };
        Executors.newSingleThreadScheduledExecutor()
                .scheduleWithFixedDelay(pass, 0, intervalMs, TimeUnit.MILLISECONDS);
    }

    static Object call(Object target, String name) throws ReflectiveOperationException {
        var method = target.getClass().getDeclaredMethod(name);
        method.setAccessible(true);
        return method.invoke(target);
    }
}

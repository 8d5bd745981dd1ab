import org.apache.kafka.common.utils.Time;
import org.apache.kafka.server.util.KafkaScheduler;
import org.apache.kafka.storage.internals.log.LogConfig;
import org.apache.kafka.storage.internals.log.LogDirFailureChannel;
import org.apache.kafka.storage.internals.log.ProducerStateManagerConfig;
import org.apache.kafka.storage.internals.log.UnifiedLog;
import org.apache.kafka.storage.log.metrics.BrokerTopicStats;

import java.io.File;
import java.util.ArrayList;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;

/**
 * Recovers every partition from offset 0 with Kafka 4.4's own loader, in place, and prints the
 * seconds taken. Usage: LOG_DIR THREADS
 */
public class Recovery {
    public static void main(String[] args) throws Exception {
        var config = new LogConfig(Map.of());
        var scheduler = new KafkaScheduler(1);
        var stats = new BrokerTopicStats();
        scheduler.startup();
        var jobs = new ArrayList<Callable<UnifiedLog>>();
        for (var directory : new File(args[0]).listFiles(File::isDirectory))
            jobs.add(
                    () ->
                            UnifiedLog.create(
                                    directory,
                                    config,
                                    0,
                                    0,
                                    scheduler,
                                    stats,
                                    Time.SYSTEM,
                                    900_000,
                                    new ProducerStateManagerConfig(86_400_000, false),
                                    600_000,
                                    new LogDirFailureChannel(1),
                                    false,
                                    Optional.empty()));
        long start = System.nanoTime();
        for (var job : Executors.newFixedThreadPool(Integer.parseInt(args[1])).invokeAll(jobs))
            job.get();
        System.out.println((System.nanoTime() - start) / 1e9);
        Runtime.getRuntime().halt(0);
    }
}

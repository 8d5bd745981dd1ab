import org.apache.kafka.common.utils.Utils;
import org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.zookeeper.server.ZooKeeperServer;

import java.io.File;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;

/**
 * Runs ZooKeeper on loopback, on the port that zookeeper.connect names, and then a Broker in the
 * same JVM. Usage: PROPERTIES ZOOKEEPER_DATA_DIR
 */
public class BrokerWithZooKeeper {
    static final int TICK_MS = 2000, MAX_CONNECTIONS = 10;

    public static void main(String[] args) throws Exception {
        System.setProperty("zookeeper.preAllocSize", "8"); // in KiB; by default 64 MiB
        System.setProperty("zookeeper.forceSync", "no");
        var address = Utils.loadProps(args[0]).getProperty("zookeeper.connect");
        var listener =
                new InetSocketAddress(InetAddress.getLoopbackAddress(), Utils.getPort(address));
        var data = new File(args[1]);
        var zooKeeper = new ZooKeeperServer(data, data, TICK_MS);
        ServerCnxnFactory.createFactory(listener, MAX_CONNECTIONS).startup(zooKeeper);

        // A ZooKeeper that had outlived a killed broker would have expired its session by now.
        var database = zooKeeper.getZKDatabase();
        for (long session : List.copyOf(database.getSessions())) zooKeeper.closeSession(session);
        while (!database.getSessions().isEmpty()) Thread.sleep(5);
        Broker.main(args);
    }
}

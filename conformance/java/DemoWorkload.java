import java.util.List;

/** Writes the small node of fixtures/damaged. Usage: ADDRESS create|more */
public class DemoWorkload {
    public static void main(String[] args) throws Exception {
        var clients = new Clients(args[0]);
        var traffic = new Traffic(args[1].hashCode(), 16384);
        boolean create = args[1].equals("create");
        if (create)
            try (var admin = clients.admin()) {
                admin.createTopics(
                                List.of(
                                        traffic.topic("orders", 2, "retention.ms", "-1"),
                                        traffic.topic("payments", 1, "retention.ms", "-1")))
                        .all()
                        .get();
            }
        try (var producer = clients.producer()) {
            for (int partition = 0; partition < 2; partition++)
                traffic.batches(producer, "orders", partition, create ? 25 : 55, 20);
        }
        try (var producer = clients.producer("transactional.id", "settle")) {
            producer.initTransactions();
            for (int i = 0; i < 4; i++) {
                producer.beginTransaction();
                traffic.batches(producer, "payments", 0, 2, 8);
                if (i == 1) producer.abortTransaction();
                else producer.commitTransaction();
            }
        }
    }
}

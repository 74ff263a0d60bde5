import java.util.Arrays;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

/**
 * Runs a streaming SQL job several times in one JVM, and prints the seconds that each took.
 * Arguments: the number of jobs, the parallelism, then the statements, of which the last is the job.
 */
public final class RunSql {
    public static void main(String[] args) throws Exception {
        Configuration config = new Configuration();
        config.setString("parallelism.default", args[1]);
        config.setString("pipeline.object-reuse", "true");
        config.setString("table.local-time-zone", "UTC");
        // The embedded cluster's ports are for this machine alone.
        for (String key : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
            config.setString(key, "localhost");
        }
        TableEnvironment tables = TableEnvironment.create(
                EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(config).build());
        for (String statement : Arrays.copyOfRange(args, 2, args.length - 1)) {
            tables.executeSql(statement);
        }
        for (int job = 0; job < Integer.parseInt(args[0]); job++) {
            var running = tables.executeSql(args[args.length - 1]);
            long start = System.nanoTime(); // Planning and starting the cluster are left out.
            running.await();
            System.out.println((System.nanoTime() - start) / 1e9);
        }
        System.exit(0);
    }
}

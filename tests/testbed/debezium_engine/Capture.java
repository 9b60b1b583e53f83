import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.io.FileReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Runs one connector for each properties file, until it sees a change in the table "finished". Beside the file it then
 * writes a line for each record: the topic, the key, and the value with and without its schema, with tabs between.
 */
public class Capture {
    public static void main(String[] files) throws Exception {
        var running = new CountDownLatch(files.length);
        for (String file : files) {
            var settings = new Properties();
            settings.load(new FileReader(file));
            List<String> lines = new ArrayList<>();
            JsonConverter with = converter(true), without = converter(false);
            var engine = DebeziumEngine.create(Connect.class).using(settings).using((succeeded, message, error) -> {
                System.err.println(message);
                Runtime.getRuntime().halt(1);
            }).notifying(change -> {
                SourceRecord record = change.value();
                if (!record.topic().endsWith(".finished")) {
                    String key = text(without.fromConnectData(record.topic(), record.keySchema(), record.key()));
                    lines.add(String.join("\t", record.topic(), key, value(with, record), value(without, record)));
                    return;
                }
                try {
                    Files.write(Path.of(file + ".records"), lines);
                } catch (java.io.IOException error) {
                    throw new java.io.UncheckedIOException(error);
                }
                running.countDown();
            }).build();
            new Thread(engine).start();
        }
        running.await();
        Runtime.getRuntime().halt(0);
    }

    static JsonConverter converter(boolean withSchema) {
        var converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", withSchema), false);
        return converter;
    }

    static String value(JsonConverter converter, SourceRecord record) {
        return text(converter.fromConnectData(record.topic(), record.valueSchema(), record.value()));
    }

    static String text(byte[] json) {
        return json == null ? "" : new String(json, StandardCharsets.UTF_8);
    }
}

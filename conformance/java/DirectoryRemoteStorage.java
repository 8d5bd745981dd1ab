import org.apache.kafka.server.log.remote.storage.LogSegmentData;
import org.apache.kafka.server.log.remote.storage.RemoteLogSegmentMetadata;
import org.apache.kafka.server.log.remote.storage.RemoteResourceNotFoundException;
import org.apache.kafka.server.log.remote.storage.RemoteStorageException;
import org.apache.kafka.server.log.remote.storage.RemoteStorageManager;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;

/** Tiered storage in a directory, as TOPIC-ID/PARTITION/OFFSET-ID.log. */
public class DirectoryRemoteStorage implements RemoteStorageManager {
    private Path root;

    public void configure(Map<String, ?> settings) {
        root = Path.of((String) settings.get("directory"));
    }

    public Optional<RemoteLogSegmentMetadata.CustomMetadata> copyLogSegmentData(
            RemoteLogSegmentMetadata segment, LogSegmentData data) throws RemoteStorageException {
        try {
            Files.createDirectories(log(segment).getParent());
            Files.copy(data.logSegment(), log(segment));
            Files.copy(data.offsetIndex(), index(segment, IndexType.OFFSET));
            Files.copy(data.timeIndex(), index(segment, IndexType.TIMESTAMP));
            Files.copy(data.producerSnapshotIndex(), index(segment, IndexType.PRODUCER_SNAPSHOT));
            if (data.transactionIndex().isPresent())
                Files.copy(data.transactionIndex().get(), index(segment, IndexType.TRANSACTION));
            var epochs = new byte[data.leaderEpochIndex().remaining()];
            data.leaderEpochIndex().duplicate().get(epochs);
            Files.write(index(segment, IndexType.LEADER_EPOCH), epochs);
            return Optional.empty();
        } catch (IOException cause) {
            throw new RemoteStorageException(cause);
        }
    }

    public InputStream fetchLogSegment(RemoteLogSegmentMetadata segment, int from)
            throws RemoteStorageException {
        return fetchLogSegment(segment, from, segment.segmentSizeInBytes() - 1);
    }

    public InputStream fetchLogSegment(RemoteLogSegmentMetadata segment, int from, int to)
            throws RemoteStorageException {
        return new ByteArrayInputStream(read(log(segment)), from, to - from + 1);
    }

    public InputStream fetchIndex(RemoteLogSegmentMetadata segment, IndexType type)
            throws RemoteStorageException {
        return new ByteArrayInputStream(read(index(segment, type)));
    }

    public void deleteLogSegmentData(RemoteLogSegmentMetadata segment)
            throws RemoteStorageException {
        try {
            Files.deleteIfExists(log(segment));
            for (var type : IndexType.values()) Files.deleteIfExists(index(segment, type));
        } catch (IOException cause) {
            throw new RemoteStorageException(cause);
        }
    }

    public void close() {}

    private Path log(RemoteLogSegmentMetadata segment) {
        return file(segment, "log");
    }

    private Path index(RemoteLogSegmentMetadata segment, IndexType type) {
        return file(segment, type.name().toLowerCase(Locale.ROOT));
    }

    private Path file(RemoteLogSegmentMetadata segment, String suffix) {
        var id = segment.remoteLogSegmentId();
        var of = id.topicIdPartition();
        return root.resolve("%s-%s/%d".formatted(of.topic(), of.topicId(), of.partition()))
                .resolve("%020d-%s.%s".formatted(segment.startOffset(), id.id(), suffix));
    }

    private static byte[] read(Path file) throws RemoteStorageException {
        try {
            return Files.readAllBytes(file);
        } catch (NoSuchFileException cause) {
            throw new RemoteResourceNotFoundException(cause);
        } catch (IOException cause) {
            throw new RemoteStorageException(cause);
        }
    }
}

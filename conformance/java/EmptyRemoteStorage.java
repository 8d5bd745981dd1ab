import org.apache.kafka.server.log.remote.storage.LogSegmentData;
import org.apache.kafka.server.log.remote.storage.RemoteLogSegmentMetadata;
import org.apache.kafka.server.log.remote.storage.RemoteResourceNotFoundException;
import org.apache.kafka.server.log.remote.storage.RemoteStorageException;
import org.apache.kafka.server.log.remote.storage.RemoteStorageManager;

import java.io.InputStream;
import java.util.Map;
import java.util.Optional;

/** Lets a broker start on the tiered recording, whose remote segments were not kept. */
public class EmptyRemoteStorage implements RemoteStorageManager {
    public Optional<RemoteLogSegmentMetadata.CustomMetadata> copyLogSegmentData(
            RemoteLogSegmentMetadata segment, LogSegmentData data) throws RemoteStorageException {
        throw new RemoteStorageException("this storage takes no segment");
    }

    public InputStream fetchLogSegment(RemoteLogSegmentMetadata segment, int from)
            throws RemoteStorageException {
        throw notFound(segment);
    }

    public InputStream fetchLogSegment(RemoteLogSegmentMetadata segment, int from, int to)
            throws RemoteStorageException {
        throw notFound(segment);
    }

    public InputStream fetchIndex(RemoteLogSegmentMetadata segment, IndexType type)
            throws RemoteStorageException {
        throw notFound(segment);
    }

    public void deleteLogSegmentData(RemoteLogSegmentMetadata segment) {}

    public void configure(Map<String, ?> settings) {}

    public void close() {}

    static RemoteStorageException notFound(RemoteLogSegmentMetadata segment) {
        return new RemoteResourceNotFoundException(segment.remoteLogSegmentId().toString());
    }
}

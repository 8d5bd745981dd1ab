//! A partition's records as an iterator.

use std::iter::Flatten;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::{fmt, mem, panic, slice};

use crate::error::{At, Error};
use crate::finding::Finding;
use crate::format::{Position, batch};
use crate::inspect::records::{Collector, Found, Mark, Origin, SelectedLog, Selection, Status, collect};
use crate::inspect::{Given, Input};
use crate::state::archives::faults_at;
use crate::store::Store;
use crate::sys::threads;

/// A record as its producer sent it, decompressed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its offset in the partition.
    pub offset: i64,
    /// In milliseconds since the epoch, or -1 if it has none.
    pub timestamp_ms: i64,
    /// `None` for a null key.
    pub key: Option<Vec<u8>>,
    /// `None` for a tombstone.
    pub value: Option<Vec<u8>>,
    /// In their stored order. A key can repeat.
    pub headers: Vec<Header>,
    /// Whether a consumer gets it.
    pub status: Status,
}

/// A header of a [`Record`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// UTF-8, if a Kafka client wrote it.
    pub key: Vec<u8>,
    /// `None` for a null value.
    pub value: Option<Vec<u8>>,
}

/// The iterator that [`records`] returns.
pub struct Records {
    items: Flatten<mpsc::IntoIter<Vec<Item>>>,
    reader: Option<JoinHandle<ControlFlow<()>>>,
}

type Item = Result<Record, Error>;

/// Reads the records of one partition directory or segment, as `kafsck dump --records` does. It never writes.
///
/// Aborted and deleted records are among them, each with its [`Status`]. Transaction markers are not. Nothing is
/// redacted, so the values of the metadata log can contain secrets. Memory does not grow with the partition.
///
/// ```
/// use kafsck::Status;
///
/// let payments: Vec<_> = kafsck::records("fixtures/damaged/data/payments-0")?.collect::<Result<_, _>>()?;
/// assert_eq!(payments.iter().filter(|record| record.status == Status::Aborted).count(), 17);
///
/// let first = kafsck::records("fixtures/damaged/data/orders-0")?.next().unwrap()?;
/// assert_eq!((first.offset, first.key.as_deref()), (0, Some(&b"key-167"[..])));
/// # Ok::<(), kafsck::Error>(())
/// ```
///
/// # Errors
///
/// If the path does not exist, or is not one log. Damage and lost offsets are errors among the items, and the
/// records after them still follow.
pub fn records(path: impl AsRef<Path>) -> Result<Records, Error> {
    let path = path.as_ref();
    threads::start(None);
    let store = Store::default();
    store.open_archives(path)?;
    let (mut logs, mut faults) = (Vec::new(), faults_at(&store, [path]));
    for input in Input::find(&store, &Given::new(&[path.to_owned()]), path, None)? {
        match input {
            Input::Batches(log) => logs.push(log),
            Input::LeftOut(finding) => faults.push(*finding),
            Input::File { .. } => {}
        }
    }
    let Ok([log]) = <[_; 1]>::try_from(logs) else {
        return Err(Error::at(path, "it is not one partition directory or one segment"));
    };
    let (sender, receiver) = mpsc::sync_channel(1);
    let read = move || {
        // Sending fails once the iterator is dropped.
        let send = |items| sender.send(items).map_or(ControlFlow::Break(()), ControlFlow::Continue);
        send(Vec::from_iter(faults.iter().filter_map(error).map(Err)))?;
        let log = SelectedLog::new(&store, &log, Selection::every_record());
        collect(slice::from_ref(&log), Items::default, |items| send(mem::take(items).list))
    };
    let reader = thread::Builder::new().spawn(read).at(path)?;
    Ok(Records { items: receiver.into_iter().flatten(), reader: Some(reader) })
}

impl Iterator for Records {
    type Item = Result<Record, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = self.items.next();
        // A reader that failed must not pass for the end of the log.
        if let Some(Err(cause)) = self.reader.take_if(|_| item.is_none()).map(JoinHandle::join) {
            panic::resume_unwind(cause);
        }
        item
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Records").finish_non_exhaustive()
    }
}

#[derive(Default)]
struct Items {
    list: Vec<Item>,
    content_bytes: usize,
}

impl Collector for Items {
    fn start(&mut self, _: &Origin) {
        *self = Self::default();
    }

    fn batch(&mut self, _: Position, _: &batch::Header, _: bool) {}

    fn record(&mut self, found: &Found) {
        let (record, mut size_bytes) = (found.record, 0);
        let mut copy = |bytes: &[u8]| {
            size_bytes += bytes.len();
            bytes.to_vec()
        };
        let headers = record.headers.map(|(key, value)| Header { key: copy(key), value: value.map(&mut copy) });
        let headers = Vec::from_iter(headers);
        let (key, value) = (record.key.map(&mut copy), record.value.map(&mut copy));
        self.content_bytes += size_bytes + size_of_val(&headers[..]);
        let (offset, timestamp_ms) = (record.offset.0, record.timestamp.0);
        self.list.push(Ok(Record { offset, timestamp_ms, key, value, headers, status: found.status }));
    }

    fn mark(&mut self, mark: Mark) {
        if let Mark::Finding(finding) = mark {
            self.list.extend(error(&finding).map(Err));
        }
    }

    fn size_bytes(&self) -> usize {
        self.content_bytes + size_of_val(&self.list[..])
    }
}

/// A note is no error.
fn error(finding: &Finding) -> Option<Error> {
    finding.is_alarm().then(|| Error::at(finding.path(), format!("{}: {}", finding.code(), finding.message())))
}

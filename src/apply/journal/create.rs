//! Writes a new journal. It gets its name only once it is complete and synced.

use std::path::Path;

use tempfile::TempPath;

use super::Journal;
use super::header::{HEADER_BYTES, Header, Progress, VERSION};
use super::manifest::{Manifest, RecordedDir};
use crate::apply::step::{Action, Extent, Splice, Step};
use crate::apply::writer::{FileWrite, Writer};
use crate::error::{At, Error, Result};
use crate::format::Position;
use crate::format::crc::{Checksum, crc32c};
use crate::store::Store;
use crate::store::content::{Content, Piece};
use crate::store::overlay::Overlay;
use crate::store::runs::DataChecksum;

const BUFFER_BYTES: usize = 1 << 20;

/// A step whose bytes are not in a journal yet.
pub struct NewStep {
    pub step: Step,
    pub splices: Vec<Splice<Content>>,
}

/// A journal under its temporary name. Dropping it removes the file.
pub struct Unnamed<'a> {
    pub journal: Journal,
    pub size_bytes: u64,
    /// An error if its disk is full. The rest was still worked out, to tell how much space is needed.
    pub file: Result<(FileWrite<'a>, TempPath)>,
}

/// Appends to the journal, in large writes.
struct Payload<'a, 'b> {
    file: Result<(FileWrite<'a>, TempPath)>,
    plan: &'b Overlay,
    pending: Vec<u8>,
    end: Position,
    digest: crc_fast::Digest,
}

impl<'a> Unnamed<'a> {
    pub fn write(
        writer: Writer<'a>,
        path: &Path,
        dirs: Vec<RecordedDir>,
        new_steps: Vec<NewStep>,
        plan: &Overlay,
        losses: Vec<String>,
    ) -> Result<Self> {
        let directory = path.parent().unwrap_or(path);
        let home = Store::default().canonical(directory).at(directory)?;
        let file = unless_disk_is_full(writer.create_temporary(path))?;
        let digest = Checksum::Castagnoli.digest();
        let mut payload = Payload { file, plan, pending: Vec::new(), end: HEADER_BYTES as u64, digest };
        let steps = new_steps.into_iter().map(|step| payload.store_step(step)).collect::<Result<_>>()?;
        payload.flush()?;
        let is_in_log_dir = dirs.iter().any(|dir| dir.path == home);
        let manifest = Manifest { lies_in_log_dir: is_in_log_dir, losses, dirs, steps };
        let json = serde_json::to_vec(&manifest).map_err(Error::new)?;
        let header = Header {
            version: VERSION,
            progress: Progress::Applying,
            manifest_position: payload.end,
            manifest_bytes: json.len() as u64,
            payload_crc32c: payload.digest.finalize() as u32,
            manifest_crc32c: crc32c(&json),
        };
        manifest.validate(&header.payload()).at(path)?;
        payload.with_file(|file| {
            file.write_at(&json, header.manifest_position)?;
            file.write_at(&header.encode(), 0)?;
            if is_in_log_dir {
                // It holds records, so it stays private, but it belongs to whoever owns them.
                file.give_to_broker(0o600);
            }
            file.sync()
        })?;
        Ok(Self {
            size_bytes: header.manifest().end,
            journal: Journal::new(path, &header, manifest),
            file: payload.file,
        })
    }

    pub fn name(self, writer: Writer) -> Result<Journal> {
        let path = &self.journal.path;
        writer.rename_temporary(self.file?.1, path)?;
        writer.sync_parents([path.clone()]).inspect_err(|_| drop(writer.remove(path)))?;
        Ok(self.journal)
    }
}

impl Payload<'_, '_> {
    fn store_step(&mut self, NewStep { mut step, splices }: NewStep) -> Result<Step> {
        if let Action::Write(change) = &mut step.action {
            for Splice { after_kept_bytes, removed, inserted } in splices {
                let (removed, inserted) = (self.store(&removed)?, self.store(&inserted)?);
                change.splices.push(Splice { after_kept_bytes, removed, inserted });
            }
        }
        Ok(step)
    }

    /// Pages of zeros take no space: a padded index is 10 MB of them.
    fn store(&mut self, content: &Content) -> Result<Vec<Extent>> {
        let mut extents = Vec::new();
        for piece in content.pieces() {
            let (mut end, mut checksum) = (0, DataChecksum::default());
            Store::default().each_data_run(&Content::from_iter([piece.clone()]), |position, bytes| {
                extend(&mut extents, None, position - end);
                extend(&mut extents, Some(self.end), bytes.len() as u64);
                checksum.update(position, bytes);
                end = position + bytes.len() as u64;
                self.pending.extend_from_slice(bytes);
                self.end += bytes.len() as u64;
                if self.pending.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
            })?;
            extend(&mut extents, None, piece.size_bytes() - end);
            if let Piece::Stored(path, range) = piece
                && self.plan.expected_copy(path, range).is_some_and(|expected| *expected != Ok(checksum.value()))
            {
                return Err(Error::at(path, "it has changed since the plan was made"));
            }
        }
        Ok(extents)
    }

    fn flush(&mut self) -> Result<()> {
        let (pending, end) = (std::mem::take(&mut self.pending), self.end);
        self.digest.update(&pending);
        self.with_file(|file| file.write_at(&pending, end - pending.len() as u64))
    }

    fn with_file(&mut self, write: impl FnOnce(&FileWrite) -> Result<()>) -> Result<()> {
        if let Ok((file, _)) = &self.file
            && let Err(full) = unless_disk_is_full(write(file))?
        {
            self.file = Err(full);
        }
        Ok(())
    }
}

/// Keeps a full disk for later, and passes any other failure on.
fn unless_disk_is_full<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if !error.is_out_of_space() => Err(error),
        result => Ok(result),
    }
}

fn extend(extents: &mut Vec<Extent>, position: Option<Position>, size_bytes: u64) {
    match extents.last_mut() {
        _ if size_bytes == 0 => {}
        Some(last) if last.position.map(|start| start + last.size_bytes) == position => last.size_bytes += size_bytes,
        _ => extents.push(Extent { position, size_bytes }),
    }
}

//! Goes through a zip archive: by its central directory, or where that is lost, from one local header to the next.

use std::io::{self, BufRead, BufReader, Read, Seek};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use zip::read::{ArchiveOffset, Config, ZipFile, ZipFileEntry, read_zipfile_from_stream_with_compressed_size};
use zip::unstable::read::ZipIterable;
use zip::{CompressionMethod, ExtraField, ZipReadOptions};

use super::builder::{self, Builder, MOST_BYTES, MOST_PATH_BYTES, with_lost_end};
use super::input::{FileReader, Input};
use super::scratch::Scratch;
use super::tree::{Body, Member};
use crate::format::Timestamp;
use crate::store::content::Content;
use crate::store::source::Source;
use crate::sys::path::foreign;

// From PKWARE's APPNOTE, 4.3.7 and 4.3.9.
const LOCAL_HEADER_MAGIC: &[u8] = b"PK\x03\x04";
const LOCAL_HEADER_BYTES: usize = 30;
const DESCRIPTOR_MAGIC: &[u8] = b"PK\x07\x08";
/// NTFS counts tenths of a microsecond from 1601.
const NTFS_EPOCH_MS: i64 = -11_644_473_600_000;

pub fn read(source: &Source, scratch: &mut Scratch, builder: &mut Builder) -> io::Result<()> {
    // Without a known start, the end of a stored jar would pass for that of an archive that is cut short.
    let config = Config { archive_offset: ArchiveOffset::Known(0) };
    if let Ok(mut directory) = ZipIterable::try_new(BufReader::new(FileReader::new(source)), config) {
        builder::admit_members(directory.len())?;
        let add_size = |sum: u64, entry: Result<ZipFileEntry, _>| entry.map(|entry| sum.saturating_add(entry.size()));
        if let Ok(size_bytes) = directory.files().and_then(|entries| entries.try_fold(0, add_size)) {
            builder::admit_bytes(size_bytes)?;
            let mut bodies = BufReader::new(FileReader::new(source));
            return directory.files()?.try_for_each(|entry| read_entry(entry?, &mut bodies, scratch, builder));
        }
    }
    builder.fault("The archive is cut short or corrupt: the list of members at its end cannot be read.".to_owned());
    read_local_headers(Input::of_file(source), scratch, builder)
}

fn read_entry(
    entry: ZipFileEntry,
    bodies: &mut (impl Read + Seek),
    scratch: &mut Scratch,
    builder: &mut Builder,
) -> io::Result<()> {
    let (name, size_bytes, is_link) = (with_slashes(entry.name_raw()), entry.size(), entry.is_symlink());
    if name.ends_with(b"/") {
        return builder.add(&name, builder::directory());
    }
    if entry.encrypted() || !matches!(entry.compression(), CompressionMethod::Stored | CompressionMethod::Deflated) {
        let what = if entry.encrypted() { "encrypted" } else { "compressed with another method than deflate" };
        let reason = format!("its member {} is {what}. Unpack the archive first", String::from_utf8_lossy(&name));
        return Err(io::Error::new(io::ErrorKind::Unsupported, reason));
    }
    let (modified, (content, failure)) = match entry.with_reader(bodies, ZipReadOptions::default()) {
        Ok(mut file) if is_link => {
            let mut target = Vec::new();
            match file.by_ref().take(MOST_PATH_BYTES as u64).read_to_end(&mut target) {
                Ok(_) => return builder.add(&name, Member::new(Body::SymbolicLink(foreign(&target).into()))),
                Err(cause) => (None, (Content::default(), Some(cause))),
            }
        }
        Ok(file) => (modified(&file), scratch.keep(file.take(size_bytes + 1))?),
        Err(cause) => (None, (Content::default(), Some(io::Error::other(cause)))),
    };
    let wrong_size = (content.size_bytes() != size_bytes).then(|| "it has another size than is listed".to_owned());
    builder.add(&name, Member { modified, ..Member::new(Body::File(with_lost_end(content, size_bytes))) })?;
    if let Some(cause) = failure.map(|cause| cause.to_string()).or(wrong_size) {
        builder.fault_in_last(format!("The archive's copy of it is corrupt or unreadable: {cause}."));
    }
    Ok(())
}

/// The crate's own stream reader cannot do this: it refuses a member whose size follows its data, as Go, Java and macOS
/// write them.
fn read_local_headers(mut input: Input, scratch: &mut Scratch, builder: &mut Builder) -> io::Result<()> {
    let mut unpacked_bytes = 0;
    while let Some(header) = next_local_header(&mut input) {
        builder.count_member()?;
        let mut unparsed = &header[..];
        let Ok(Some(file)) = read_zipfile_from_stream_with_compressed_size(&mut unparsed, 0) else { continue };
        input.consume(header.len() - LOCAL_HEADER_MAGIC.len());
        let name = with_slashes(file.name_raw());
        if name.ends_with(b"/") {
            builder.add(&name, builder::directory())?;
            continue;
        }
        builder::admit_bytes(file.size().saturating_add(unpacked_bytes))?;
        let stream: Box<dyn Read> = match file.compression() {
            CompressionMethod::Deflated => Box::new(DeflateDecoder::new(&mut input)),
            _ => Box::new(input.by_ref().take(file.size())),
        };
        let mut stream = CrcReader::new(stream.take(MOST_BYTES + 1 - unpacked_bytes));
        let (content, failure) = scratch.keep(&mut stream)?;
        let crc = stream.crc().sum();
        drop(stream);
        unpacked_bytes += content.size_bytes();
        builder::admit_bytes(unpacked_bytes)?;
        let stored_crc =
            if file.flags().is_using_data_descriptor() { descriptor_crc(&mut input) } else { Some(file.crc32()) };
        // Where the size is not known, one lost byte shows that the file goes on.
        let size_bytes = file.size().max(content.size_bytes() + u64::from(failure.is_some()));
        let is_damaged = content.size_bytes() < size_bytes || stored_crc != Some(crc);
        let body = Body::File(with_lost_end(content, size_bytes));
        builder.add(&name, Member { modified: modified(&file), is_damaged, ..Member::new(body) })?;
    }
    Ok(())
}

/// With its name and its extra fields. Only its magic is consumed, since it may be none.
fn next_local_header(input: &mut Input) -> Option<Vec<u8>> {
    loop {
        let bytes = Some(input.peek(LOCAL_HEADER_BYTES)).filter(|bytes| bytes.len() >= LOCAL_HEADER_BYTES)?;
        let skipped = memchr::memmem::find(bytes, LOCAL_HEADER_MAGIC).unwrap_or(bytes.len() - 3);
        if skipped > 0 {
            input.consume(skipped);
            continue;
        }
        let lengths = [26, 28].map(|at| usize::from(u16::from_le_bytes([bytes[at], bytes[at + 1]])));
        let size = LOCAL_HEADER_BYTES + lengths[0] + lengths[1];
        let is_likely = lengths.iter().all(|length| *length <= MOST_PATH_BYTES);
        let header = is_likely.then(|| input.peek(size).get(..size).map(<[u8]>::to_vec)).flatten();
        input.consume(LOCAL_HEADER_MAGIC.len());
        if header.is_some() {
            return header;
        }
    }
}

fn descriptor_crc(input: &mut Input) -> Option<u32> {
    let bytes = input.peek(8);
    bytes.strip_prefix(DESCRIPTOR_MAGIC).unwrap_or(bytes).first_chunk().copied().map(u32::from_le_bytes)
}

/// Windows PowerShell writes backslashes.
fn with_slashes(name: &[u8]) -> Vec<u8> {
    name.iter().map(|byte| if *byte == b'\\' { b'/' } else { *byte }).collect()
}

/// A zip's own time has no zone. Like unzip, this takes it for local time.
fn modified<R: Read>(file: &ZipFile<R>) -> Option<Timestamp> {
    let exact = file.extra_data_fields().find_map(|field| match field {
        ExtraField::ExtendedTimestamp(times) => Some(i64::from(times.mod_time()?) * 1000),
        ExtraField::Ntfs(times) => Some((times.mtime() / 10_000) as i64 + NTFS_EPOCH_MS),
        _ => None,
    });
    let local = || {
        let time = file.last_modified()?;
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(u8::cast_signed);
        let time = jiff::civil::DateTime::new(time.year().cast_signed(), month, day, hour, minute, second, 0).ok()?;
        Some(jiff::tz::TimeZone::system().to_timestamp(time).ok()?.as_millisecond())
    };
    exact.or_else(local).map(Timestamp)
}

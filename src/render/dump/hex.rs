//! Raw bytes, with a batch's header fields labelled.

use std::ops::ControlFlow::{self, Continue};
use std::ops::Range;
use std::path::Path;

use super::batches::{codec_name, timestamp_type};
use super::printer::Printer;
use crate::finding::Code;
use crate::format::Position;
use crate::format::batch::Header;
use crate::inspect::{Excerpt, findings};
use crate::words;

const LINE_BYTES: usize = 16;

impl Printer<'_> {
    pub fn hex(&mut self, path: &Path, excerpt: &Excerpt) -> ControlFlow<()> {
        excerpt.findings.iter().try_for_each(|finding| self.finding(finding))?;
        if let Some((start, bytes)) = &excerpt.header {
            for (range, name, meaning) in fields(&Header::parse(bytes)) {
                let Some(field) = bytes.get(range.clone()) else { break };
                self.hex_line(path, start + range.start as u64, field, Some(name), &meaning)?;
            }
        }
        for (position, line) in (excerpt.start..).step_by(LINE_BYTES).zip(excerpt.bytes.chunks(LINE_BYTES)) {
            let text = line.iter().map(|byte| if matches!(byte, b' '..=b'~') { char::from(*byte) } else { '.' });
            self.hex_line(path, position, line, None, &text.collect::<String>())?;
        }
        if excerpt.is_cut_short {
            let message = "What follows may be KRaft metadata, which has secrets, so only --show-secrets shows it";
            return self.finding(&findings::note(Code::NotChecked, path, message));
        }
        Continue(())
    }

    fn hex_line(
        &mut self,
        path: &Path,
        at: Position,
        bytes: &[u8],
        field: Option<&str>,
        text: &str,
    ) -> ControlFlow<()> {
        let hex = bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ");
        if self.layout.is_json {
            return self.line(path, "bytes", |row| {
                row.number("position", at).word("hex", &hex).string("field", field).string("text", Some(text));
            });
        }
        let label = field.map_or_else(|| format!("|{text}|"), |name| format!("{name}: {text}"));
        self.line(path, &format!("{at:>10}  {hex:<47}  {label}"), |_| {})
    }
}

/// Where each field lies in a header of this magic, its name, and what it reads as.
fn fields(header: &Header) -> Vec<(Range<usize>, &'static str, String)> {
    let flags = [
        (header.is_transactional(), ", transactional"),
        (header.is_control(), ", control"),
        (header.delete_horizon().is_some(), ", delete horizon"),
    ];
    let flags: String = flags.into_iter().filter_map(|(is_set, name)| is_set.then_some(name)).collect();
    let attributes = format!("codec {}, timestamp type {}{flags}", codec_name(header), timestamp_type(header));
    let sized = if header.is_legacy() {
        let mut sized = vec![
            (8, "offset", header.last_offset.to_string()),
            (4, "length", header.length.to_string()),
            (4, "crc", header.crc.to_string()),
            (1, "magic", header.magic.to_string()),
            (1, "attributes", attributes),
        ];
        sized.extend((header.magic == 1).then(|| (8, "timestamp", words::time(header.max_timestamp))));
        sized
    } else {
        vec![
            (8, "base_offset", header.base_offset.to_string()),
            (4, "length", header.length.to_string()),
            (4, "leader_epoch", header.leader_epoch.to_string()),
            (1, "magic", header.magic.to_string()),
            (4, "crc", header.crc.to_string()),
            (2, "attributes", attributes),
            (4, "last_offset_delta", header.last_offset_delta().to_string()),
            (8, "base_timestamp", words::time(header.base_timestamp)),
            (8, "max_timestamp", words::time(header.max_timestamp)),
            (8, "producer_id", header.producer_id.to_string()),
            (2, "producer_epoch", header.producer_epoch.to_string()),
            (4, "base_sequence", header.base_sequence.to_string()),
            (4, "count", header.count.to_string()),
        ]
    };
    let place = |end: &mut usize, (size, name, meaning)| {
        *end += size;
        Some((*end - size..*end, name, meaning))
    };
    sized.into_iter().scan(0, place).collect()
}

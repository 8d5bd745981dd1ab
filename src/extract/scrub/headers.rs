//! Scrubs the header fields that no CRC confirms. Damage may have put a piece of some record there, so a number remains
//! only if Kafka can have written it.

use std::ops::Range;

use super::filler::{self, FILLER, LARGE, LATEST, MANY};
use crate::format::batch::{FRAME_BYTES, HEADER_BYTES, Header, LEADER_EPOCH_AT, LENGTH_AT, MAGIC_AT};
use crate::format::codec::BATCH_LIMIT_BYTES;
use crate::format::{LeaderEpoch, Offset, Timestamp};
use crate::scan::walker::{Batch, Walker};

/// So many wrong bytes before a batch's CRC are kept.
const MOST_WRONG_BYTES: usize = 2;
const PRODUCER_AT: usize = 43;
const COUNT_AT: usize = 57;

/// The offsets and epochs that fit where a batch stands.
pub struct Neighbours {
    /// The lowest offset that it may have.
    expected: Option<Offset>,
    /// The highest that the next batch, the file names and the checkpoints show.
    highest: Option<Offset>,
    epochs: [Option<LeaderEpoch>; 2],
}

impl Neighbours {
    /// `previous` is the last batch before it that fitted.
    pub fn of(walker: &Walker, batch: &Batch, previous: Option<&Header>) -> Self {
        let (hints, next) = (&walker.hints, walker.peek(batch.end()));
        let expected = previous.map(Header::next_offset).or(hints.base_offset).filter(|offset| offset.0 < LARGE);
        let others = [expected, hints.next_base_offset, next.map(|next| next.base_offset)].into_iter().flatten();
        Self {
            expected,
            highest: others.chain(hints.past_ends.iter().copied()).filter(|offset| offset.0 < LARGE).max(),
            epochs: [previous, next.as_ref()].map(|neighbour| Some(neighbour?.leader_epoch)),
        }
    }

    /// The walker accepts any offset and epoch that nothing contradicts, so even a corrected header may have stray bytes.
    pub fn fitted(&self, header: &Header) -> Header {
        let epoch = header.leader_epoch;
        let leader_epoch = match (-1..MANY).contains(&epoch.0.into()) || self.epochs.contains(&Some(epoch)) {
            true => epoch,
            false => self.epochs[0].unwrap_or_default(),
        };
        let base_offset = Some(header.base_offset).filter(|offset| self.fits(*offset)).or(self.expected);
        Header { leader_epoch, ..header.moved_to(base_offset.unwrap_or_default()) }
    }

    /// The fields before the CRC, as wrong as they are in `stored`. `fitted` says what they should be.
    pub fn frame(&self, fitted: &Header, stored: &[u8]) -> Vec<u8> {
        let mut right = fitted.fields_outside_crc();
        if self.fits(Header::parse(stored).offset_field()) {
            right[..LENGTH_AT].copy_from_slice(&stored[..LENGTH_AT]);
        }
        let is_stray = |at: usize| ![0, 0xff, right[at]].contains(&stored[at]);
        let are_few = (0..right.len()).filter(|at| is_stray(*at)).count() <= MOST_WRONG_BYTES;
        let kept = |at: usize| match at {
            _ if are_few || !is_stray(at) => stored[at],
            0 | LENGTH_AT | LEADER_EPOCH_AT | MAGIC_AT => FILLER | stored[at] & 0x80,
            _ => FILLER,
        };
        (0..right.len()).map(kept).collect()
    }

    fn fits(&self, offset: Offset) -> bool {
        (0..self.highest.map_or(LARGE, |highest| highest.0 + MANY)).contains(&offset.0)
    }
}

/// The start of a batch that fails its CRC, as far as it is a header that Kafka can have written.
pub fn of_damage(mut head: [u8; HEADER_BYTES], expected: Option<Offset>) -> Vec<u8> {
    let header = Header::parse(&head);
    let kept_bytes = match header.magic {
        _ if is_written(&header, expected) => {
            // The CRC would let anyone test a guess of a short value.
            let crc = crc_field(&header);
            filler::replace_number(&mut head[crc.clone()]);
            head[crc.start] &= 0x7f;
            let (times, end): (&[usize], _) =
                [(&[][..], 18), (&[18], 26), (&[27, 35], HEADER_BYTES)][header.magic as usize];
            times.iter().for_each(|at| round_timestamp(&mut head[*at..][..size_of::<Timestamp>()]));
            if header.producer_id > u32::MAX.into() || !(-1..MANY).contains(&header.base_sequence.into()) {
                head[PRODUCER_AT..COUNT_AT].fill(0xff);
            }
            end
        }
        2 if has_written_frame(&header, expected) => MAGIC_AT + 1,
        _ => {
            if Some(header.base_offset) != expected {
                filler::replace_number(&mut head[..LENGTH_AT]);
            }
            filler::replace_number(&mut head[LENGTH_AT..LEADER_EPOCH_AT]);
            FRAME_BYTES as usize
        }
    };
    head[..kept_bytes].to_vec()
}

/// Whether all of a header is as Kafka writes one, for a batch that starts at `expected` or soon after.
pub fn is_written(header: &Header, expected: Option<Offset>) -> bool {
    has_written_frame(header, expected)
        && header.has_sane_contents()
        && header.attributes < 128
        && i64::from(header.last_offset_delta()) < MANY
        && [header.base_timestamp, header.max_timestamp].iter().all(|time| (Timestamp::NONE..LATEST).contains(time))
        && (-1..LARGE).contains(&header.producer_id)
}

pub fn crc_field(header: &Header) -> Range<usize> {
    let (_, end) = header.crc_coverage();
    end - size_of::<u32>()..end
}

fn has_written_frame(header: &Header, expected: Option<Offset>) -> bool {
    let offset = header.base_offset.0;
    // A legacy header has too few fields to be told from other bytes without its offset.
    let is_near = expected.map_or(!header.is_legacy(), |it| (0..MANY).contains(&offset.wrapping_sub(it.0)));
    header.is_framed()
        && header.size_bytes() <= BATCH_LIMIT_BYTES as u64
        && is_near
        && (0..LARGE).contains(&offset)
        && (-1..MANY).contains(&header.leader_epoch.0.into())
}

/// Any value of its low bytes is as likely as another, so stray bytes would not show there.
fn round_timestamp(field: &mut [u8]) {
    if field != Timestamp::NONE.to_be_bytes() {
        field[5..].fill(0);
    }
}

//! Offset commits, decoded without a tree of values, since a log has hundreds of millions of them. What this does not
//! know goes to the table's decoder, and a test compares the two.

use std::borrow::Cow;

use super::frame::{Coordinator, Frame, Undecoded};
use super::typed::{Named, OffsetCommitValue};
use crate::format::bytes::Reader;
use crate::format::uuid::Uuid;
use crate::format::{LeaderEpoch, Malformed, Offset, Timestamp};

const LEGACY_OFFSET_COMMIT: i16 = 0;
const OFFSET_COMMIT: i16 = 1;
const TOPIC_ID_TAG: u32 = 0;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OffsetKey<'a> {
    pub group: Cow<'a, str>,
    pub topic: Cow<'a, str>,
    pub partition: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OffsetValue<'a> {
    pub offset: Offset,
    pub leader_epoch: LeaderEpoch,
    /// Meant to be UTF-8.
    pub metadata: Cow<'a, [u8]>,
    pub commit_timestamp: Timestamp,
    /// Zero before version 4.
    pub topic_id: Uuid,
}

impl<'a> OffsetKey<'a> {
    /// The key after its type, if it is an offset's. Both types of offset key have the same fields.
    #[inline(always)]
    pub fn body_of(key: &[u8]) -> Option<&[u8]> {
        let (type_id, body) = key.split_first_chunk()?;
        matches!(i16::from_be_bytes(*type_id), LEGACY_OFFSET_COMMIT | OFFSET_COMMIT).then_some(body)
    }

    /// `body` is the key after its type.
    pub fn decode(body: &'a [u8]) -> Result<Self, Malformed> {
        Reader::decode(body, "OffsetCommitKey", |reader| {
            let (group, topic) = (string(reader)?, string(reader)?);
            let (group, topic) = (String::from_utf8_lossy(group), String::from_utf8_lossy(topic));
            Ok(Self { group, topic, partition: reader.i32()? })
        })
    }

    /// With its type.
    pub fn encode(&self) -> Result<Vec<u8>, Malformed> {
        let mut key = OFFSET_COMMIT.to_be_bytes().to_vec();
        for text in [&self.group, &self.topic] {
            let length = i16::try_from(text.len()).map_err(|_| Malformed::fixed("a name is too long"))?;
            key.extend(length.to_be_bytes().iter().chain(text.as_bytes()));
        }
        key.extend(self.partition.to_be_bytes());
        Ok(key)
    }
}

impl<'a> OffsetValue<'a> {
    /// Old brokers paired either type of key with any version of the value.
    #[inline]
    pub fn decode(value: &'a [u8]) -> Result<Self, Undecoded> {
        Self::decode_known_version(&mut Reader::new(value)).or_else(|_| Self::by_table(value))
    }

    /// Of the versions that this file knows. An error only means that [`Self::decode`] must be asked.
    #[inline(always)]
    pub fn decode_known_version(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let version @ 0..=4 = reader.i16()? else { return Err(Malformed::fixed("the version is unknown")) };
        let offset = Offset(reader.i64()?);
        let leader_epoch = if version >= 3 { LeaderEpoch(reader.i32()?) } else { LeaderEpoch::NONE };
        let metadata = if version >= 4 { compact_string(reader)? } else { string(reader)? };
        let (commit_timestamp, mut topic_id) = (Timestamp(reader.i64()?), Uuid::ZERO);
        if version == 1 {
            let _expire_timestamp = reader.i64()?;
        }
        for _ in 0..if version >= 4 { reader.unsigned_varint()? } else { 0 } {
            let (tag, size) = (reader.unsigned_varint()?, reader.unsigned_varint()?);
            let bytes = reader.take(size as usize)?;
            if tag == TOPIC_ID_TAG {
                topic_id = Uuid(Reader::new(bytes).array()?);
            }
        }
        Ok(Self { offset, leader_epoch, metadata: metadata.into(), commit_timestamp, topic_id })
    }

    #[cold]
    fn by_table(value: &[u8]) -> Result<Self, Undecoded> {
        let message = Frame::coordinator_value(Coordinator::Group, OFFSET_COMMIT, value)?.decode()?;
        let OffsetCommitValue { offset, leader_epoch, metadata, commit_timestamp, topic_id } =
            Named::of(&message).ok_or(Undecoded::UnknownType(OFFSET_COMMIT))?;
        Ok(Self { offset, leader_epoch, metadata: metadata.as_bytes().to_vec().into(), commit_timestamp, topic_id })
    }
}

#[inline(always)]
fn string<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Malformed> {
    let length = reader.i16()?;
    not_null(reader, length.into())
}

#[inline(always)]
fn compact_string<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Malformed> {
    let length = reader.unsigned_varint()?;
    not_null(reader, length.wrapping_sub(1) as i32)
}

#[inline(always)]
fn not_null<'a>(reader: &mut Reader<'a>, length: i32) -> Result<&'a [u8], Malformed> {
    reader.nullable(length)?.ok_or(Malformed::fixed("a string is null, which it may not be"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::{Secrets, to_json};
    use super::*;

    /// Mostly zeros and small numbers, so that lengths often fit.
    fn bytes() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(prop_oneof![6 => Just(0u8), 4 => 1..3u8, 1 => Just(16u8), 1 => any::<u8>()], 0..70)
    }

    #[test]
    fn the_topic_id_is_read_beside_an_unknown_tag() {
        let fields: [&[u8]; 7] = [
            &[0, 4],
            &42i64.to_be_bytes(),
            &[0, 0, 0, 3, 2, b'm'],
            &5i64.to_be_bytes(),
            &[2, 0, 16],
            &[7; 16],
            &[9, 1, 0],
        ];
        let value = fields.concat();
        let direct = OffsetValue::decode_known_version(&mut Reader::new(&value)).unwrap();
        assert_eq!((direct.offset, direct.topic_id), (Offset(42), Uuid([7; 16])));
        assert_eq!(Ok(direct), OffsetValue::by_table(&value));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2000))]

        #[test]
        fn a_value_reads_as_by_the_table(version in 0..=4i16, body in bytes()) {
            let value = [&version.to_be_bytes()[..], &body].concat();
            let as_text = |value: OffsetValue| {
                let metadata = String::from_utf8_lossy(&value.metadata).into_owned();
                (value.offset, value.leader_epoch, metadata, value.commit_timestamp, value.topic_id)
            };
            let direct = OffsetValue::decode_known_version(&mut Reader::new(&value));
            prop_assert_eq!(direct.ok().map(as_text), OffsetValue::by_table(&value).ok().map(as_text));
        }

        #[test]
        fn a_key_reads_as_by_the_table(body in bytes()) {
            let key = [&OFFSET_COMMIT.to_be_bytes()[..], &body].concat();
            let message = Frame::coordinator_key(Coordinator::Group, &key).unwrap().decode().ok();
            let as_json = |key: OffsetKey| serde_json::json!({"group": key.group, "topic": key.topic, "partition": key.partition});
            prop_assert_eq!(OffsetKey::decode(&body).ok().map(as_json), message.map(|key| to_json(&key, Secrets::Show)));
        }
    }
}

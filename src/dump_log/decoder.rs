//! A record's key and payload, under each decoder option.

use super::options::{Flag, Options};
use super::output::{Decoded, Output, Printed, put};
use super::{json, messages, remote};
use crate::error::Result;
use crate::format::Malformed;
use crate::format::bytes::Reader;
use crate::format::crc::crc32c;
use crate::format::message::{Coordinator, Family};
use crate::format::record::Record;

#[derive(Clone, Copy)]
pub enum Decoder {
    Classes { key: Class, value: Class },
    Coordinator(Coordinator),
    ClusterMetadata,
    RemoteLog,
}

/// The decoder classes that Kafka ships.
#[derive(Clone, Copy)]
pub enum Class {
    String,
    Integer,
    Long,
    Default,
}

/// In order of precedence.
const INTERNAL: [(Flag, Decoder); 5] = [
    (Flag::OffsetsDecoder, Decoder::Coordinator(Coordinator::Group)),
    (Flag::TransactionDecoder, Decoder::Coordinator(Coordinator::Transaction)),
    (Flag::ClusterMetadataDecoder, Decoder::ClusterMetadata),
    (Flag::RemoteLogDecoder, Decoder::RemoteLog),
    (Flag::ShareStateDecoder, Decoder::Coordinator(Coordinator::Share)),
];

impl Decoder {
    /// `None` if no option asks for keys and values.
    pub fn chosen(options: &Options) -> Result<Option<Self>> {
        if let Some((_, decoder)) = INTERNAL.into_iter().find(|(flag, _)| options.has(*flag)) {
            return Ok(Some(decoder));
        }
        let value = Class::chosen(options, Flag::ValueDecoderClass)?;
        let key = Class::chosen(options, Flag::KeyDecoderClass)?;
        let asking = [Flag::PrintDataLog, Flag::KeyDecoderClass, Flag::ValueDecoderClass];
        Ok(asking.into_iter().any(|flag| options.has(flag)).then_some(Self::Classes { key, value }))
    }

    #[inline(always)]
    pub fn print(self, record: &Record, mut prefix: &str, out: &mut Output) -> Printed {
        match self {
            Self::Classes { key, value } => {
                key.accept(record.key).and(value.accept(record.value))?;
                for (label, class, bytes) in [("key: ", key, record.key), ("payload: ", value, record.value)] {
                    let Some(bytes) = bytes else { continue };
                    put!(out, prefix, label);
                    class.print(bytes, out)?;
                    prefix = " ";
                }
            }
            Self::Coordinator(coordinator) => coordinator_record(coordinator, record, prefix, out)?,
            Self::ClusterMetadata => metadata_record(record, prefix, out),
            Self::RemoteLog => match remote::describe(record.value) {
                Ok(text) => put!(out, prefix, "payload: ", text.as_str()),
                Err(why) => put!(out, prefix, "payload: Error at offset ", record.offset, ", skipping. ", why.as_str()),
            },
        }
        Ok(())
    }
}

impl Class {
    fn chosen(options: &Options, flag: Flag) -> Result<Self> {
        let Some(name) = options.value(flag)? else { return Ok(Self::String) };
        match name.strip_prefix("org.apache.kafka.tools.api.") {
            Some("StringDecoder") => Ok(Self::String),
            Some("IntegerDecoder") => Ok(Self::Integer),
            Some("LongDecoder") => Ok(Self::Long),
            Some("DefaultDecoder") => Ok(Self::Default),
            _ => Err(flag.error(&format!("names {name:?}, but only Kafka's four decoders are built in"))),
        }
    }

    /// Kafka decodes both key and value before it prints either.
    #[inline(always)]
    fn accept(self, bytes: Option<&[u8]>) -> Printed {
        match (self, bytes.map(<[u8]>::len)) {
            (Self::Integer, Some(..4)) | (Self::Long, Some(..8)) => {
                Err(Malformed::new("a key or value is too short for its decoder"))
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn print(self, bytes: &[u8], out: &mut Output) -> Printed {
        match self {
            Self::String => put!(out, Decoded(bytes)),
            Self::Integer => put!(out, Reader::new(bytes).i32()?),
            Self::Long => put!(out, Reader::new(bytes).i64()?),
            // Java prints the array's identity, which says nothing of its bytes.
            Self::Default => put!(out, format!("[B@{:x}", crc32c(bytes) >> 1).as_str()),
        }
        Ok(())
    }
}

fn coordinator_record(coordinator: Coordinator, record: &Record, prefix: &str, out: &mut Output) -> Printed {
    let key = record.key.ok_or_else(|| Malformed::new(format!("the record at offset {} has no key", record.offset)))?;
    put!(out, prefix, "key: ");
    match messages::of_coordinator(coordinator, key, record.value) {
        Ok((key, value)) => {
            put!(out, "{\"type\":\"", key.schema.type_id, "\",\"data\":");
            json::print(&key, out);
            put!(out, "} payload: ");
            let Some(value) = value else {
                put!(out, "<DELETE>");
                return Ok(());
            };
            put!(out, "{\"version\":\"", value.version, "\",\"data\":");
            json::print(&value, out);
            put!(out, "}");
        }
        Err(messages::Skipped::UnknownType(type_id)) => {
            put!(out, "Unknown record type ", type_id, " at offset ", record.offset, ", skipping.");
        }
        Err(messages::Skipped::Because(why)) => {
            put!(out, "Error at offset ", record.offset, ", skipping. ", why.as_str())
        }
    }
    Ok(())
}

fn metadata_record(record: &Record, prefix: &str, out: &mut Output) {
    put!(out, prefix, "payload: ");
    match messages::framed(Family::Metadata, record.value.unwrap_or_default()) {
        Ok(message) => {
            put!(out, "{\"type\":\"");
            for (at, letter) in message.schema.name.bytes().enumerate() {
                put!(out, if at > 0 && letter.is_ascii_uppercase() { "_" } else { "" });
                out.buffer.push(letter.to_ascii_uppercase());
            }
            put!(out, "\",\"version\":", message.version, ",\"data\":");
            json::print(&message, out);
            put!(out, "}");
        }
        Err(why) => put!(out, "Error at ", record.offset, ", skipping. ", why.as_str()),
    }
}

//! The options, read as Kafka's parser reads them: one dash or two, no abbreviations, and values
//! that are validated only when they are first used.

use crate::error::{Error, Result};
use crate::format::java;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Files,
    DeepIteration,
    PrintDataLog,
    SkipRecordMetadata,
    MaxBytes,
    OffsetsDecoder,
    TransactionDecoder,
    ClusterMetadataDecoder,
    RemoteLogDecoder,
    ShareStateDecoder,
    KeyDecoderClass,
    ValueDecoderClass,
    VerifyIndexOnly,
    IndexSanityCheck,
    MaxMessageSize,
    Version,
    Help,
}

/// What follows an option, with its name in the help.
#[derive(Clone, Copy)]
pub enum Takes {
    Nothing,
    Value(&'static str),
    OptionalValue(&'static str),
}

/// Each option with its name, its value and its help.
#[rustfmt::skip]
pub const FLAGS: [(Flag, &str, Takes, &str); 17] = {
    use {Flag::*, Takes::*};
    [
        (Files, "files", Value("FILE,..."), "Required. Segments, indexes and snapshots, told apart by their suffix"),
        (DeepIteration, "deep-iteration", Nothing, "Add a line for each record"),
        (PrintDataLog, "print-data-log", Nothing, "Add each record with its key and value. Every decoder implies this"),
        (SkipRecordMetadata, "skip-record-metadata", Nothing, "Leave only the key and the value on a record's line"),
        (MaxBytes, "max-bytes", Value("BYTES"), "Show only the batches that end within so many bytes of each segment"),
        (OffsetsDecoder, "offsets-decoder", Nothing, "Decode __consumer_offsets"),
        (TransactionDecoder, "transaction-log-decoder", Nothing, "Decode __transaction_state"),
        (ClusterMetadataDecoder, "cluster-metadata-decoder", Nothing, "Decode the metadata log, secrets included"),
        (RemoteLogDecoder, "remote-log-metadata-decoder", Nothing, "Decode __remote_log_metadata"),
        (ShareStateDecoder, "share-group-state-decoder", Nothing, "Decode __share_group_state"),
        (KeyDecoderClass, "key-decoder-class", OptionalValue("CLASS"),
            "org.apache.kafka.tools.api.StringDecoder, or IntegerDecoder, LongDecoder or DefaultDecoder beside it"),
        (ValueDecoderClass, "value-decoder-class", OptionalValue("CLASS"), "The same, for values"),
        (VerifyIndexOnly, "verify-index-only", Nothing, "Compare an index with its segment without listing it"),
        (IndexSanityCheck, "index-sanity-check", Nothing, "Test only an index's size and its first and last entry"),
        (MaxMessageSize, "max-message-size", Value("BYTES"), "Fail at a larger indexed batch [default: 5242880]"),
        (Version, "version", Nothing, "Print the Kafka release whose output this matches"),
        (Help, "help", Nothing, "Print this help, on standard error"),
    ]
};

pub struct Options(Vec<(Flag, Option<String>)>);

impl Options {
    /// Arguments that are not options, and values attached to an option that takes none, are ignored.
    pub fn parse(words: impl IntoIterator<Item = String>) -> Result<Self> {
        let is_option = |word: &String| word.starts_with('-') && word != "-";
        let (mut words, mut given) = (words.into_iter().peekable(), Vec::new());
        while let Some(word) = words.find(is_option).filter(|word| word != "--") {
            let bare = word.strip_prefix("--").unwrap_or(&word[1..]);
            let (name, attached) = bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value)));
            let Some((flag, _, takes, _)) = FLAGS.iter().find(|(_, known, ..)| *known == name) else {
                return Err(Error::new(format!("{word} is not an option. --help lists them")));
            };
            let value = match (takes, attached) {
                (Takes::Nothing, _) => None,
                (_, Some(value)) => Some(value.to_owned()),
                (Takes::Value(_), None) => {
                    Some(words.next().ok_or_else(|| Error::new(format!("{word} needs a value")))?)
                }
                (Takes::OptionalValue(_), None) => words.next_if(|next| !is_option(next)),
            };
            given.push((*flag, value));
        }
        Ok(Self(given))
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.0.iter().any(|(given, _)| *given == flag)
    }

    pub(super) fn value(&self, flag: Flag) -> Result<Option<&str>> {
        let mut values = self.0.iter().filter(|(given, _)| *given == flag).filter_map(|(_, value)| value.as_deref());
        match (values.next(), values.next()) {
            (value, None) => Ok(value),
            _ => Err(flag.error("is given more than once")),
        }
    }

    pub(super) fn number(&self, flag: Flag, default: i32) -> Result<i32> {
        let Some(text) = self.value(flag)? else { return Ok(default) };
        java::parse_integer(text).ok_or_else(|| flag.error(&format!("takes a 32-bit number, not {text:?}")))
    }
}

impl Flag {
    pub(super) fn error(self, fault: &str) -> Error {
        let name = FLAGS.iter().find(|(flag, ..)| *flag == self).map_or("", |(_, name, ..)| name);
        Error::new(format!("--{name} {fault}"))
    }
}

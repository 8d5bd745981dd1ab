//! What is shown only under `--show-secrets`.

use super::typed::{
    ConfigRecord, DelegationTokenRecord, Named, RemoveDelegationTokenRecord, UserScramCredentialRecord,
};
use super::value::Message;

pub const REDACTED: &str = "[redacted]";

/// Kafka's configs of type password all have one of these in their names, as do those of the usual plugins.
const SENSITIVE_WORDS: [&str; 13] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "credential",
    "jaas",
    "certificate",
    "private",
    "license",
    "user.info",
    "connection.string",
    "access.key",
    "authorization",
];
const SENSITIVE_ENDINGS: [&str; 3] = ["key", "keys", "token"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrets {
    Redact,
    Show,
}

impl Secrets {
    pub fn shown_if(is_asked: bool) -> Self {
        if is_asked { Self::Show } else { Self::Redact }
    }

    /// A secret, as it may be shown.
    pub fn redact(self, secret: &str) -> &str {
        if self == Self::Redact { REDACTED } else { secret }
    }

    /// A config's value, as it may be shown.
    pub fn config_value<'a>(self, name: &str, value: &'a str) -> &'a str {
        if is_sensitive_config(name) { self.redact(value) } else { value }
    }

    /// The fields of `message` to hide.
    pub fn hidden_fields(self, message: &Message) -> &'static [&'static str] {
        match message.schema.name {
            _ if self == Self::Show => &[],
            _ if ConfigRecord::of(message).is_some_and(|config| is_sensitive_config(config.name)) => &["value"],
            UserScramCredentialRecord::NAME => &["salt", "storedKey", "serverKey"],
            // A token's password is computed from its id.
            DelegationTokenRecord::NAME | RemoveDelegationTokenRecord::NAME => &["tokenId"],
            _ => &[],
        }
    }
}

fn is_sensitive_config(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-'], ".");
    SENSITIVE_WORDS.iter().any(|word| name.contains(word)) || SENSITIVE_ENDINGS.iter().any(|end| name.ends_with(end))
}

//! `kafsck explain`

use clap::ValueEnum;

use super::output::{Status, print};
use crate::error::{Error, Result};
use crate::finding::{Code, known_errors};
use crate::render::{self, explain};

/// Describe a finding, by its code or by the broker's own error text
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kafsck explain                                         List every code
  kafsck explain batch-unreadable
  kafsck explain 'smaller than minimum record overhead'  Paste from the broker's log")]
pub struct Args {
    #[arg(value_name = "CODE or TEXT")]
    words: Vec<String>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

pub fn run(args: Args) -> Result<Status> {
    let text = args.words.join(" ");
    let codes = if text.is_empty() { Code::ALL.to_vec() } else { known_errors::search(&text) };
    if codes.is_empty() {
        return Err(Error::new(format!(
            "no finding matches {text:?}. Try fewer words, or `kafsck explain` for the list"
        )));
    }
    print(|out| match args.format {
        Format::Text if text.is_empty() => explain::list(out),
        Format::Text => explain::entries(out, &codes),
        Format::Markdown => explain::markdown(out, &codes),
        Format::Json => render::json(out, &explain::to_json(&codes)),
    })?;
    Ok(Status::Success)
}

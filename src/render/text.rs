//! Keeps text from disk from acting on a terminal, and lays out tables.

use std::borrow::Cow;
use std::io::{self, Write};

use comfy_table::{CellAlignment, Table, presets};

/// A table is laid out in memory, at about 2 KiB a row.
pub const ROWS_A_TABLE: usize = 10_000;

/// `text` with control and direction-changing characters spelled out, so that it cannot move the
/// cursor or forge a line.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(acts) {
        return text.into();
    }
    text.chars()
        .map(|letter| if acts(letter) { letter.escape_default().to_string() } else { letter.to_string() })
        .collect::<String>()
        .into()
}

/// Lines of JSON, with the characters escaped that JSON allows and a terminal acts on.
pub fn inert_json(lines: &str) -> String {
    let escape = |letter: char| format!("\\u{:04x}", u32::from(letter));
    lines.chars().map(|letter| if acts(letter) && letter != '\n' { escape(letter) } else { letter.into() }).collect()
}

fn acts(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A table without borders. A heading that starts with `>` aligns its column to the right.
pub fn table(out: &mut dyn Write, headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
    for row in rows {
        table.add_row(row.iter().map(|cell| inert(cell)));
    }
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    writeln!(out, "{}", table.trim_fmt())
}

/// A value for a table, or a dash.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

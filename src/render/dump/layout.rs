//! How the lines look.

use super::fields::Fields;

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub is_json: bool,
    pub is_terminal: bool,
    pub fields: Option<Fields>,
    /// Records form a table of this width.
    pub table_columns: Option<usize>,
    /// Lines are counted, and not written.
    pub only_counts: bool,
    /// Records are compared with those of other replicas.
    pub compares: bool,
}

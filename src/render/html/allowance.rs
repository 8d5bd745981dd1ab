//! Bounds what one section adds to the page.

/// About what the tags around an entry take.
const MARKUP_BYTES: usize = 400;

pub struct Allowance {
    /// `None` under `--all`.
    bytes: Option<usize>,
}

impl Allowance {
    pub fn new(bytes: usize, is_unlimited: bool) -> Self {
        Self { bytes: (!is_unlimited).then_some(bytes) }
    }

    pub fn is_spent(&self) -> bool {
        self.bytes == Some(0)
    }

    pub fn spend<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>) {
        let size = MARKUP_BYTES + texts.into_iter().map(str::len).sum::<usize>();
        self.bytes = self.bytes.map(|bytes| bytes.saturating_sub(size));
    }
}

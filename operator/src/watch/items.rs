//! Cuts a list into its items as it arrives, so that memory holds one of them and never a page.

/// Takes the JSON of a list in pieces of any size.
#[derive(Default)]
pub(super) struct ListSplitter {
    /// The list with no items, from which its own metadata is read.
    envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    /// The only array among a list's own fields is `items`.
    is_in_array: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl ListSplitter {
    /// Reads no further than the end of an item. Returns how many bytes it took, and that item.
    pub(super) fn read(&mut self, piece: &[u8]) -> (usize, Option<Vec<u8>>) {
        for (index, &byte) in piece.iter().enumerate() {
            let (was_in_array, was_in_item) = (self.is_in_array, self.is_in_item());
            self.advance(byte);
            if was_in_item || self.is_in_item() {
                self.item.push(byte);
            } else if !(was_in_array && self.is_in_array) {
                self.envelope.push(byte);
            }
            if was_in_item && !self.is_in_item() {
                return (index + 1, Some(std::mem::take(&mut self.item)));
            }
        }
        (piece.len(), None)
    }

    /// The envelope is valid JSON only if the list was whole.
    pub(super) fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    fn is_in_item(&self) -> bool {
        self.is_in_array && self.depth > 2
    }

    fn advance(&mut self, byte: u8) {
        match (self.is_in_string, byte) {
            (true, _) if self.is_escaped => self.is_escaped = false,
            (true, b'\\') => self.is_escaped = true,
            (_, b'"') => self.is_in_string = !self.is_in_string,
            (false, b'{' | b'[') => {
                self.depth += 1;
                self.is_in_array |= self.depth == 2 && byte == b'[';
            }
            (false, b'}' | b']') => {
                self.depth = self.depth.saturating_sub(1);
                self.is_in_array &= self.depth > 1;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_items_are_the_same_wherever_the_pieces_end() {
        let expected = [r#"{"a": ["]}\"", {"b": "\\"}]}"#, "{}", r#"{"items": [{"é": "{["}]}"#];
        let list = format!(
            r#"{{"kind": "[", "items": [{}], "metadata": {{"x": [{{}}]}}}}"#,
            expected.join(",\n")
        );
        for size in 1..=list.len() {
            let (mut items, mut found) = (ListSplitter::default(), Vec::new());
            for mut piece in list.as_bytes().chunks(size) {
                while !piece.is_empty() {
                    let (taken, item) = items.read(piece);
                    found.extend(item);
                    piece = &piece[taken..];
                }
            }
            assert_eq!(found, expected.map(str::as_bytes));
            assert_eq!(items.envelope(), br#"{"kind": "[", "items": [], "metadata": {"x": [{}]}}"#);
        }
    }
}

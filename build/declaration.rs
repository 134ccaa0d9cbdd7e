//! One C member or parameter, as the registry spells it.

#[derive(Clone, Debug, Default)]
pub struct Declaration {
    pub name: String,
    pub type_name: String,
    pub is_const: bool,
    /// How many `*` follow the type.
    pub pointers: usize,
    /// Array sizes, outermost first: numbers or names of constants.
    pub dimensions: Vec<String>,
    pub bit_width: Option<u32>,
    /// The count of the outermost pointer or array, as an expression.
    pub len: Option<String>,
    /// The sibling that says how far apart the elements are.
    pub stride: Option<String>,
    /// The sibling that says which member of this union is live.
    pub selector: Option<String>,
    /// The sibling that says which type of handle this integer holds.
    pub object_type: Option<String>,
    /// The one value of an `sType`.
    pub value: Option<String>,
    /// The specification says in prose when this must be valid.
    pub no_auto_validity: bool,
}

impl Declaration {
    /// Parses text such as `const char* const* names` or `float matrix[3][4]`.
    pub fn parse(code: &str) -> Self {
        let (code, bit_width) = match code.split_once(':') {
            Some((code, width)) => (code, Some(width.trim().parse().expect("a bit width"))),
            None => (code, None),
        };
        let mut parts = code.split('[');
        let head = parts.next().unwrap_or_default();
        let words: Vec<&str> = head
            .split(|c: char| c == '*' || c.is_whitespace())
            .filter(|word| !["", "const", "struct"].contains(word))
            .collect();
        let [type_name, name] = words[..] else { panic!("cannot parse the declaration `{code}`") };
        Self {
            name: name.into(),
            type_name: type_name.into(),
            is_const: head.trim_start().starts_with("const"),
            pointers: head.matches('*').count(),
            dimensions: parts.map(|size| size.trim().trim_end_matches(']').into()).collect(),
            bit_width,
            ..Self::default()
        }
    }

    /// Keeps the outermost count of a `len` attribute; `altlen` is the same in C instead of LaTeX.
    pub fn with_len(mut self, len: &Option<String>, altlen: &Option<String>) -> Self {
        let outermost = altlen.as_ref().or(len.as_ref()).and_then(|len| len.split(',').next());
        self.len = outermost.filter(|len| *len != "null-terminated").map(Into::into);
        self
    }
}

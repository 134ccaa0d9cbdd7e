use crate::format;
use std::io;
use std::path::{Path, PathBuf};

/// Why a question has no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The capture cannot be read at all. Damage further in is a [`Flaw`](super::Flaw) instead.
    #[error(transparent)]
    Capture(#[from] format::Error),
    /// The question names a frame or an object that the capture lacks. The text says what it has.
    #[error("{}: {explanation}", path.display())]
    NotInCapture { path: PathBuf, explanation: String },
    /// Another input, such as a profile, cannot be used.
    #[error("{}: {cause}", path.display())]
    Input { path: PathBuf, cause: String },
    #[error("cannot write the index (XDG_CACHE_HOME says where it goes)")]
    Index(#[source] io::Error),
    #[error("cannot write the output")]
    Output(#[source] io::Error),
}

impl Error {
    pub(super) fn input(path: &Path, cause: impl ToString) -> Self {
        Self::Input { path: path.into(), cause: cause.to_string() }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

//! What keeps an answer from covering the whole run.

use crate::capture::spool_folder;
use crate::format::{self, Cause};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// Something wrong with a capture that still leaves part of it readable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Flaw {
    #[error("at byte {offset}: the file ends inside a block; everything before that was read")]
    Truncated { offset: u64 },
    #[error("at byte {offset}: {cause}; everything before that was read, and nothing after")]
    Damaged { offset: u64, cause: String },
    #[error(
        "the capture is unfinished and may lack its last calls; if the program has ended, \
         complete it with `vkwitness recover {}`", capture.display()
    )]
    Unfinished { capture: PathBuf },
}

impl Flaw {
    /// The layer keeps the folder `FILE.spool` for as long as calls may be missing from the file.
    pub(super) fn unfinished(capture: &Path) -> Option<Self> {
        spool_folder(capture).is_dir().then(|| Self::Unfinished { capture: capture.into() })
    }

    /// The flaw that ended a read. A failing disk is not the file's flaw, and stays an error.
    pub(super) fn from_error(error: format::Error) -> Result<Self, format::Error> {
        match (error.offset, &error.cause) {
            (None, _) | (_, Cause::Io(_)) => Err(error),
            (Some(offset), Cause::Truncated) => Ok(Self::Truncated { offset }),
            (Some(offset), cause) => Ok(Self::Damaged { offset, cause: cause.to_string() }),
        }
    }
}

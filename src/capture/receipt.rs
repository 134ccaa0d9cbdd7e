//! How the layer tells `vkwitness run` what it recorded: a small file for each recording, in a
//! folder that `run` made.

use super::output;
use crate::finding::Coverage;
use serde::{Deserialize, Serialize};
use std::io;
use std::path::{Path, PathBuf};

/// Names the folder. Without it, the program was not started by `run`.
pub const FOLDER_VARIABLE: &str = "VKWITNESS_RUN_FOLDER";

pub fn run_folder() -> Option<PathBuf> {
    std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Receipt {
    pub process: u32,
    pub capture: Option<PathBuf>,
    /// The files of the ranges after the first.
    pub later_captures: Vec<PathBuf>,
    /// `None` if no file could be written.
    pub findings: Option<PathBuf>,
    pub coverage: Coverage,
    /// The layer completed the files itself.
    pub finished: bool,
}

/// The place of one recording's receipt.
pub struct Slot {
    path: PathBuf,
    /// Recordings of one run count from 1, across processes.
    pub number: u32,
}

impl Slot {
    pub fn take(folder: &Path) -> io::Result<Self> {
        let mut number = 1;
        loop {
            let path = folder.join(number.to_string());
            match output::create_private(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                created => return created.map(|_| Self { path, number }),
            }
        }
    }

    pub fn write(&self, receipt: &Receipt) -> io::Result<()> {
        output::replace(&self.path, &serde_json::to_vec(receipt)?).map(drop)
    }
}

/// The receipts in a folder, in the order of their numbers.
pub fn read_all(folder: &Path) -> Vec<Receipt> {
    let files = (1..).map_while(|number: u32| std::fs::read(folder.join(number.to_string())).ok());
    files.filter_map(|bytes| serde_json::from_slice(&bytes).ok()).collect()
}

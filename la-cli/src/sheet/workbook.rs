//! From the bytes of an `.xlsx` workbook to a [`Sheet`].

use std::io::{self, Cursor};

use calamine::{Reader, SheetType, SheetVisible, Xlsx};
use zip::ZipArchive;

use super::header::{self, SEARCHED_LINES};
use super::names::Names;
use super::{Sheet, SheetFlags, listed, quoted, worksheet};
use crate::failure::{Failure, Result};
use crate::terminal;

/// The first bytes of a zip archive, which a workbook is.
pub const MARK: &[u8] = b"PK\x03\x04";
pub const MAX_FILE_BYTES: u64 = 128 << 20;
const MAX_UNPACKED_BYTES: u64 = 512 << 20;
/// Real workbooks unpack to some ten times their size. One past this is refused, unless it is small even so.
const MAX_EXPANSION: u64 = 200;
const SMALL_BYTES: u64 = 16 << 20;
/// The table is looked for in this many sheets.
const SEARCHED_SHEETS: usize = 256;

pub type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

impl Sheet {
    /// Reads the sheet that is `named`, or else the first whose header holds the most of the `expected` names.
    pub(super) fn from_workbook(
        file: &str,
        named: Option<&str>,
        bytes: &[u8],
        expected: &[&str],
        flags: SheetFlags,
    ) -> Result<Self> {
        let fault = |cause| Failure::input(format!("{file}: {cause}"));
        check_archive(bytes).map_err(fault)?;
        let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(|cause| {
            fault(format!("cannot be read as an .xlsx workbook ({cause}); save it as one, or as CSV"))
        })?;
        let expected = Names::new(expected);
        let name = match named {
            Some(name) if workbook.sheet_names().iter().any(|known| known == name) => name.to_owned(),
            Some(name) => {
                let sheets = listed(&workbook.sheet_names());
                return Err(fault(format!("has no sheet named {}; it holds {sheets}", quoted(name))));
            }
            None => choose_sheet(&mut workbook, file, &expected).map_err(fault)?,
        };

        let place = format!("{file}:{name}");
        let fault = |cause: &str| Failure::input(format!("{place}: {cause}"));
        let mut grid = worksheet::read(&mut workbook, &name).map_err(|cause| fault(&cause))?;
        let header = header::find_row(&grid, &expected).ok_or_else(|| fault("holds no rows"))?.row;
        let names: Vec<String> = grid.texts(header).into_iter().map(str::to_owned).collect();
        // Cells to the right of the header have no name, and nothing can slide in a workbook.
        grid.rows.iter_mut().for_each(|row| row.cells.end = row.cells.end.min(row.cells.start + names.len()));
        let is_data = |row| row > header && !header::is_ignored(&grid.texts(row), &names);
        let mut kept = (0..grid.rows.len()).map(is_data).collect::<Vec<_>>().into_iter();
        grid.rows.retain(|_| kept.next() == Some(true));
        Ok(Self::new(place, names, grid, flags))
    }
}

/// Checks the sizes that the archive declares, which unpacking cannot exceed, and then the checksums.
fn check_archive(bytes: &[u8]) -> Result<(), String> {
    let packed = bytes.len() as u64;
    if packed > MAX_FILE_BYTES {
        return Err(format!("a workbook may have at most {} MiB; save the sheet as CSV", MAX_FILE_BYTES >> 20));
    }
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|cause| {
        format!("is truncated or damaged: the index at the end of the workbook cannot be read ({cause})")
    })?;
    let damaged = |cause: &dyn std::fmt::Display| format!("the workbook is damaged: {cause}");
    let mut unpacked = 0_u64;
    for part in 0..archive.len() {
        unpacked = unpacked.saturating_add(archive.by_index_raw(part).map_err(|cause| damaged(&cause))?.size());
    }
    let limit = (MAX_EXPANSION * packed).clamp(SMALL_BYTES, MAX_UNPACKED_BYTES);
    if unpacked > limit {
        let cause = format!("unpacks to {unpacked} bytes, past the limit of {limit} for a workbook of its size");
        return Err(format!("{cause}; save the sheet as CSV"));
    }
    // The reader of the cells stops before the end of a part, where its checksum would be compared.
    for part in 0..archive.len() {
        let mut part = archive.by_index(part).map_err(|cause| damaged(&cause))?;
        io::copy(&mut part, &mut io::sink()).map_err(|cause| damaged(&cause))?;
    }
    Ok(())
}

fn choose_sheet(workbook: &mut Workbook<'_>, file: &str, expected: &Names) -> Result<String, String> {
    let sheets = workbook.sheets_metadata().iter();
    let shown = sheets.filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    let shown: Vec<String> = shown.take(SEARCHED_SHEETS).map(|sheet| sheet.name.clone()).collect();
    let mut candidates = Vec::new();
    for name in shown {
        let top = worksheet::read_top(workbook, &name, SEARCHED_LINES + 1)?;
        candidates.extend(header::find_row(&top, expected).map(|header| (header.likeness, name)));
    }
    let best = candidates.iter().map(|(likeness, _)| *likeness).max();
    candidates.retain(|(likeness, _)| Some(*likeness) == best);
    let mut names: Vec<String> = candidates.into_iter().map(|(_, name)| name).collect();
    if names.is_empty() {
        return Err("holds no sheet with rows; if it is not an .xlsx workbook, save it as one or as CSV".to_owned());
    }
    let first = names.remove(0);
    if !names.is_empty() {
        let (first, others) = (quoted(&first), listed(&names));
        terminal::note(format!("{file}: the sheet {first} is read, and not {others}; choose one with {file}:SHEET"));
    }
    Ok(first)
}

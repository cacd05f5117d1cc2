//! The columns of `--parameters` that name its rows, and the file that ties those names to the lanes.

use crate::failure::Result;
use crate::sheet::{Names, Sheet, SheetWriter, is_missing, is_text};

pub const FILE: &str = "lane_labels.csv";
pub const LANE_HEADINGS: [&str; 2] = ["first_lane", "last_lane"];

/// The words of headings under which whole numbers are IDs. pandas heads a saved index `Unnamed: 0`.
const ID_WORDS: [&str; 26] = [
    "id",
    "subject",
    "subj",
    "usubj",
    "patient",
    "participant",
    "individual",
    "animal",
    "sample",
    "name",
    "label",
    "lane",
    "row",
    "index",
    "run",
    "case",
    "scenario",
    "trial",
    "replicate",
    "well",
    "group",
    "no",
    "nr",
    "number",
    "unnamed",
    "0",
];

/// Whether a column that has none of the model's `names` holds labels. If it does not, its name is misspelt.
pub fn holds_labels(sheet: &Sheet, column: usize, names: &Names<'_>) -> bool {
    let cells = (0..sheet.row_count()).map(|row| sheet.text(row, column)).filter(|cell| !is_missing(cell));
    let (texts, numbers): (Vec<&str>, Vec<&str>) = cells.partition(|cell| is_text(cell));
    let is_whole = |cell: &&str| cell.trim_end_matches(".0").bytes().all(|byte| byte.is_ascii_digit());
    let heading = sheet.names()[column].to_lowercase();
    let words: Vec<&str> = heading.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let is_known = |word: &&str| [*word, word.trim_end_matches("id")].iter().any(|word| ID_WORDS.contains(word));
    let holds_ids = match words[..] {
        // `ID` and `mouse_id` may hold any number, such as 1.10. But `k_id` could be a slip for the parameter `k`.
        [ref subject @ .., "id"] => names.meanings(&subject.concat()).is_empty() || numbers.iter().all(is_whole),
        // So may `SampleID`, while `Subject No.` must count: `index` and `NO` could be quantities too.
        _ => words.iter().all(is_known) && (heading.ends_with("id") || numbers.iter().all(is_whole)),
    };
    numbers.is_empty() || numbers.len() < texts.len() || holds_ids
}

/// The contents of [`FILE`]: a line for each row of the table, which has `lanes_per_row` lanes in a run.
pub fn csv(sheet: &Sheet, columns: &[usize], lanes_per_row: usize) -> Result<Vec<u8>> {
    let mut file = SheetWriter::new();
    LANE_HEADINGS.iter().for_each(|heading| file.text(heading));
    for heading in columns.iter().map(|&column| &sheet.names()[column]) {
        file.text(if heading.is_empty() { "row" } else { heading });
    }
    file.end_row()?;
    for row in 0..sheet.row_count() {
        let first = row.saturating_mul(lanes_per_row);
        [first, first.saturating_add(lanes_per_row - 1)].iter().for_each(|lane| file.text(&lane.to_string()));
        columns.iter().for_each(|&column| file.text(sheet.text(row, column)));
        file.end_row()?;
    }
    file.finish()
}

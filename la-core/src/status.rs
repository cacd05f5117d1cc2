//! How each lane ended.

use std::fmt;

macro_rules! statuses {
    ($($(#[$doc:meta])* $variant:ident = $code:literal, $text:literal;)*) => {
        /// How one lane ended. Every solver uses this one table, and a code never changes meaning.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        #[repr(u32)]
        pub enum Status {
            $($(#[$doc])* $variant = $code,)*
        }

        impl Status {
            /// The status with this [`code`](Self::code), if there is one.
            pub const fn from_code(code: u32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl fmt::Display for Status {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $text,)*
                })
            }
        }
    };
}

statuses! {
    /// The lane's result is valid.
    Success = 0, "success";
    /// An input or a computed value is NaN or infinite.
    NotFinite = 1, "not finite";
    /// A matrix has no inverse, or lacks full column rank, to within rounding.
    Singular = 2, "singular";
    /// A Cholesky pivot is not finite and positive, or is nothing but rounding error.
    NotPositiveDefinite = 3, "not positive definite";
    /// The Schur complement on an arrow system's border is not positive definite.
    BorderNotPositiveDefinite = 4, "border not positive definite";
    /// The limit on iterations was reached.
    IterationLimit = 5, "iteration limit";
    /// No step improves the result, yet the point is not a solution.
    NoProgress = 6, "no progress";
    /// A fit has fewer observations than parameters.
    TooFewPoints = 7, "too few points";
    /// The data do not determine every parameter at the point reached.
    Undetermined = 8, "undetermined";
    /// The lane's own input is outside its domain, such as a negative weight.
    InvalidInput = 9, "invalid input";
    /// The limit on integration steps was reached.
    StepLimit = 10, "step limit";
    /// The step size fell below what the time can resolve.
    StepTooSmall = 11, "step too small";
    /// A lane program computed an index outside its array.
    IndexOutOfRange = 12, "index out of range";
    /// Events fire without end.
    Chatter = 13, "event chatter";
    /// No starting state satisfies the algebraic equations.
    Inconsistent = 14, "inconsistent start";
    /// A row has more codes than it was given room for.
    TooManyCodes = 15, "too many codes";
}

impl Status {
    /// The integer that stands for this status on a device and in files: 0 for success.
    pub const fn code(self) -> u32 {
        self as u32
    }

    /// Whether the lane's result is valid.
    pub const fn is_success(self) -> bool {
        matches!(self, Self::Success)
    }

    /// Decodes the statuses that a kernel wrote as their [codes](Self::code).
    ///
    /// # Errors
    /// [`Error::Device`](crate::Error::Device) if a code stands for no status.
    pub fn from_codes(codes: &[u32]) -> crate::Result<Vec<Self>> {
        let unknown = |code| crate::Error::Device {
            operation: "reading statuses",
            message: format!("unknown status code {code}"),
        };
        codes.iter().map(|&code| Self::from_code(code).ok_or_else(|| unknown(code))).collect()
    }
}

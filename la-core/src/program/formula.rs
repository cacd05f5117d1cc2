//! Text formulas.

use std::collections::HashMap;

use super::expr::Expr;
use super::function::Function;
use super::trace;
use crate::{Error, Result};

/// How deep brackets, calls, signs and powers may nest.
const MAX_DEPTH: usize = 200;
/// The longest formula, in characters.
const MAX_LENGTH: usize = 1 << 20;

type Unary = fn(Expr) -> Expr;
type Binary = fn(Expr, Expr) -> Expr;

/// One step of a formula in postfix order.
#[derive(Clone, Copy, Debug)]
enum Step {
    Number(f64),
    Name(usize),
    Unary(Unary),
    Binary(Binary),
}

const FUNCTIONS: [(&str, Step); 11] = [
    ("exp", Step::Unary(Expr::exp)),
    ("log", Step::Unary(Expr::ln)),
    ("sqrt", Step::Unary(Expr::sqrt)),
    ("sin", Step::Unary(Expr::sin)),
    ("cos", Step::Unary(Expr::cos)),
    ("tan", Step::Unary(Expr::tan)),
    ("atan", Step::Unary(Expr::atan)),
    ("tanh", Step::Unary(Expr::tanh)),
    ("abs", Step::Unary(Expr::abs)),
    ("min", Step::Binary(|a, b| a.min(b))),
    ("max", Step::Binary(|a, b| a.max(b))),
];

/// A parsed formula, such as `b1*(1 - exp(-b2*x))`.
///
/// It may use `+ - * /`, `^` or `**` (right-associative, and tighter than a leading minus),
/// brackets, `pi`, and `exp log sqrt sin cos tan atan tanh abs min max`. Any other name is a
/// variable: a letter or `_`, then letters, digits and `_`.
///
/// ```
/// use manylane::prelude::*;
///
/// let f = Formula::parse("-a*x^2")?.function(&["x", "a"])?;
/// assert_eq!(f.evaluate(&[3.0, 2.0])?, [-18.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Formula {
    steps: Vec<Step>,
    /// Each variable, with the column where it first appears.
    names: Vec<(String, usize)>,
}

impl Formula {
    /// Parses an expression.
    ///
    /// # Errors
    /// [`Error::Formula`], with the column (in characters, from 1) and the cause.
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser::new(text)?;
        let formula = parser.formula()?;
        parser.end()?;
        Ok(formula)
    }

    /// Parses `left = right` into its two sides.
    ///
    /// # Errors
    /// As for [`parse`](Self::parse). Columns count from the start of the whole text.
    pub fn parse_equation(text: &str) -> Result<(Self, Self)> {
        let mut parser = Parser::new(text)?;
        let left = parser.formula()?;
        parser.expect('=')?;
        let right = parser.formula()?;
        parser.end()?;
        Ok((left, right))
    }

    /// Its variables, in order of first appearance.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|(name, _)| name.as_str())
    }

    /// The function with one output whose inputs are the variables `inputs`, in that order.
    ///
    /// # Errors
    /// [`Error::Formula`] at the first name that is not among `inputs`.
    pub fn function<S: AsRef<str>>(&self, inputs: &[S]) -> Result<Function> {
        let known: HashMap<_, _> = inputs.iter().map(S::as_ref).zip(0..).collect();
        let position = |(name, column): &(String, usize)| {
            known.get(name.as_str()).copied().ok_or_else(|| {
                let listed: Vec<_> = inputs.iter().take(20).map(S::as_ref).collect();
                let more = if inputs.len() > listed.len() { ", …" } else { "" };
                error(*column, format!("unknown name `{name}` (known: {}{more})", listed.join(", ")))
            })
        };
        let positions = self.names.iter().map(position).collect::<Result<Vec<usize>>>()?;
        Function::trace(inputs.len(), |arguments| {
            let mut stack = Vec::new();
            let pop = |stack: &mut Vec<Expr>| stack.pop().unwrap_or(Expr(trace::LOST));
            for step in &self.steps {
                let value = match *step {
                    Step::Number(value) => value.into(),
                    Step::Name(index) => arguments[positions[index]],
                    Step::Unary(apply) => apply(pop(&mut stack)),
                    Step::Binary(apply) => {
                        let right = pop(&mut stack);
                        apply(pop(&mut stack), right)
                    }
                };
                stack.push(value);
            }
            stack
        })
    }
}

impl std::str::FromStr for Formula {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

fn error(column: usize, message: impl Into<String>) -> Error {
    Error::Formula { column, message: message.into() }
}

struct Parser {
    text: Vec<char>,
    at: usize,
    depth: usize,
    steps: Vec<Step>,
    names: Vec<(String, usize)>,
    numbering: HashMap<String, usize>,
}

impl Parser {
    fn new(text: &str) -> Result<Self> {
        let text: Vec<char> = text.chars().take(MAX_LENGTH + 1).collect();
        if text.len() > MAX_LENGTH {
            return Err(error(text.len(), format!("longer than {MAX_LENGTH} characters")));
        }
        let (steps, names, numbering) = Default::default();
        Ok(Self { text, at: 0, depth: 0, steps, names, numbering })
    }

    fn skip(&mut self, wanted: impl Fn(char) -> bool) {
        while self.text.get(self.at).is_some_and(|&c| wanted(c)) {
            self.at += 1;
        }
    }

    fn peek(&mut self) -> Option<char> {
        self.skip(char::is_whitespace);
        self.text.get(self.at).copied()
    }

    fn eat(&mut self, symbol: &[char]) -> bool {
        self.peek();
        let found = self.text[self.at..].starts_with(symbol);
        self.at += if found { symbol.len() } else { 0 };
        found
    }

    fn unexpected(&mut self, wanted: &str) -> Error {
        let found = match self.peek() {
            Some(c) => format!("`{}`", c.escape_debug()),
            None => "the end".into(),
        };
        error(self.at + 1, format!("expected {wanted}, found {found}"))
    }

    fn expect(&mut self, symbol: char) -> Result<()> {
        if self.eat(&[symbol]) { Ok(()) } else { Err(self.unexpected(&format!("`{symbol}`"))) }
    }

    fn end(&mut self) -> Result<()> {
        match self.peek() {
            None => Ok(()),
            Some(_) => Err(self.unexpected("an operator such as `*`, or the end")),
        }
    }

    fn formula(&mut self) -> Result<Formula> {
        self.sum()?;
        self.numbering.clear();
        Ok(Formula { steps: std::mem::take(&mut self.steps), names: std::mem::take(&mut self.names) })
    }

    /// Operands joined from the left by either of two operators.
    fn chain(&mut self, operand: fn(&mut Self) -> Result<()>, operators: [(char, Binary); 2]) -> Result<()> {
        operand(self)?;
        while let Some((_, apply)) = operators.into_iter().find(|&(c, _)| self.eat(&[c])) {
            operand(self)?;
            self.steps.push(Step::Binary(apply));
        }
        Ok(())
    }

    fn sum(&mut self) -> Result<()> {
        self.chain(Self::product, [('+', |a, b| a + b), ('-', |a, b| a - b)])
    }

    fn product(&mut self) -> Result<()> {
        self.chain(Self::signed, [('*', |a, b| a * b), ('/', |a, b| a / b)])
    }

    /// Every cycle of the grammar passes through here, so this bounds the stack.
    fn signed(&mut self) -> Result<()> {
        if self.depth > MAX_DEPTH {
            return Err(error(self.at + 1, format!("nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        if self.eat(&['-']) {
            self.signed()?;
            self.steps.push(Step::Unary(|a| -a));
        } else if self.eat(&['+']) {
            self.signed()?;
        } else {
            self.atom()?;
            if self.eat(&['^']) || self.eat(&['*', '*']) {
                self.signed()?;
                self.steps.push(Step::Binary(|a, b| a.powf(b)));
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn atom(&mut self) -> Result<()> {
        match self.peek() {
            Some('(') => {
                self.at += 1;
                self.sum()?;
                self.expect(')')
            }
            Some(c) if c.is_ascii_digit() || c == '.' => self.number(),
            Some(c) if c.is_alphabetic() || c == '_' => self.name(),
            _ => Err(self.unexpected("a number, a name or `(`")),
        }
    }

    fn number(&mut self) -> Result<()> {
        let start = self.at;
        self.skip(|c| c.is_ascii_digit() || c == '.');
        if let ['e' | 'E', '+' | '-', '0'..='9', ..] | ['e' | 'E', '0'..='9', ..] = self.text[self.at..] {
            self.at += 2;
            self.skip(|c| c.is_ascii_digit());
        }
        let digits: String = self.text[start..self.at].iter().collect();
        match digits.parse::<f64>() {
            Ok(value) if value.is_finite() => self.steps.push(Step::Number(value)),
            Ok(_) => return Err(error(start + 1, "this number is too large")),
            Err(_) => return Err(error(start + 1, format!("`{digits}` is not a number"))),
        }
        Ok(())
    }

    fn name(&mut self) -> Result<()> {
        let column = self.at + 1;
        self.skip(|c| c.is_alphanumeric() || c == '_');
        let name: String = self.text[column - 1..self.at].iter().collect();
        if self.eat(&['(']) {
            return self.call(&name, column);
        }
        let step = if name == "pi" {
            Step::Number(std::f64::consts::PI)
        } else {
            Step::Name(*self.numbering.entry(name).or_insert_with_key(|name| {
                self.names.push((name.clone(), column));
                self.names.len() - 1
            }))
        };
        self.steps.push(step);
        Ok(())
    }

    fn call(&mut self, name: &str, column: usize) -> Result<()> {
        let Some(&(_, step)) = FUNCTIONS.iter().find(|(known, _)| *known == name) else {
            let known = FUNCTIONS.map(|(known, _)| known).join(", ");
            return Err(error(column, format!("unknown function `{name}` (known: {known})")));
        };
        self.sum()?;
        if let Step::Binary(_) = step {
            self.expect(',')?;
            self.sum()?;
        }
        self.steps.push(step);
        self.expect(')')
    }
}

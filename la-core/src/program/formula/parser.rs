//! The grammar of formulas, by recursive descent.

use std::collections::HashMap;
use std::mem::take;

use super::steps::{self, Binary, COMPARISONS, FUNCTIONS, Step};
use super::{Formula, error};
use crate::{Error, Result};

/// How deep brackets, calls, signs and powers may nest.
const MAX_DEPTH: usize = 200;
/// The longest formula, in characters.
const MAX_LENGTH: usize = 1 << 20;

fn continues_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '.'
}

pub(super) struct Parser<'a> {
    text: Vec<char>,
    at: usize,
    depth: usize,
    steps: Vec<Step>,
    names: Vec<(String, usize)>,
    numbering: HashMap<String, usize>,
    arity: Arity<'a>,
    /// Each call of one of the caller's functions, with its column.
    calls: Vec<(String, usize)>,
}

/// How many arguments the caller's own function of a name takes, if there is one.
type Arity<'a> = &'a dyn Fn(&str) -> Option<usize>;

impl<'a> Parser<'a> {
    pub fn new(text: &str, arity: Arity<'a>) -> Result<Self> {
        let text: Vec<char> = text.chars().take(MAX_LENGTH + 1).collect();
        if text.len() > MAX_LENGTH {
            return Err(error(text.len(), format!("longer than {MAX_LENGTH} characters")));
        }
        let (steps, names, numbering, calls) = Default::default();
        Ok(Self { text, at: 0, depth: 0, steps, names, numbering, arity, calls })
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

    /// Whether the text goes on with this ASCII symbol.
    fn sees(&mut self, symbol: &str) -> bool {
        self.peek();
        self.text[self.at..].iter().copied().take(symbol.len()).eq(symbol.chars())
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let found = self.sees(symbol);
        self.at += if found { symbol.len() } else { 0 };
        found
    }

    /// Takes a word, unless it is only the start of a name.
    fn eat_word(&mut self, word: &str) -> bool {
        self.sees(word) && !self.text.get(self.at + word.len()).is_some_and(|&c| continues_name(c)) && self.eat(word)
    }

    fn unexpected(&mut self, wanted: &str) -> Error {
        let found = match self.peek() {
            Some(c) => format!("`{}`", c.escape_debug()),
            None => "the end".into(),
        };
        error(self.at + 1, format!("expected {wanted}, found {found}"))
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.unexpected(&format!("`{symbol}`"))) }
    }

    /// The sign between the two sides of an equation.
    pub fn equals_sign(&mut self) -> Result<()> {
        if self.eat("~") { Ok(()) } else { self.expect("=") }
    }

    pub fn end(&mut self) -> Result<()> {
        match self.peek() {
            None => Ok(()),
            Some('&' | '|') => Err(self.unexpected("`and` or `or`")),
            Some(_) => Err(self.unexpected("an operator such as `*`, or the end")),
        }
    }

    pub fn formula(&mut self) -> Result<Formula> {
        let start = self.at;
        self.disjunction()?;
        self.numbering.clear();
        let text = self.text[start..self.at].iter().collect::<String>().trim().to_owned();
        Ok(Formula { text, steps: take(&mut self.steps), names: take(&mut self.names), calls: take(&mut self.calls) })
    }

    /// Operands joined from the left by either of two operators.
    fn chain(&mut self, operand: fn(&mut Self) -> Result<()>, operators: [(&str, Binary); 2]) -> Result<()> {
        operand(self)?;
        while let Some((_, apply)) = operators.into_iter().find(|(symbol, _)| self.eat(symbol)) {
            operand(self)?;
            self.steps.push(Step::Binary(apply));
        }
        Ok(())
    }

    fn disjunction(&mut self) -> Result<()> {
        self.conjunction()?;
        while self.eat_word("or") {
            self.conjunction()?;
            self.steps.push(Step::Or);
        }
        Ok(())
    }

    fn conjunction(&mut self) -> Result<()> {
        self.negation()?;
        while self.eat_word("and") {
            self.negation()?;
            self.steps.push(Step::And);
        }
        Ok(())
    }

    fn negation(&mut self) -> Result<()> {
        let count = std::iter::from_fn(|| self.eat_not().then_some(())).count();
        self.comparison()?;
        self.steps.extend(std::iter::repeat_n(Step::Not, count));
        Ok(())
    }

    /// `not` is an operator only before an operand. Elsewhere, as in `not - 1`, it is a variable.
    fn eat_not(&mut self) -> bool {
        let start = self.at;
        let found = self.eat_word("not") && self.peek().is_some_and(|c| continues_name(c) || c == '(' || c == '`');
        if !found {
            self.at = start;
        }
        found
    }

    fn comparison(&mut self) -> Result<()> {
        self.sum()?;
        let mut is_first = true;
        while let Some((_, compare)) = COMPARISONS.into_iter().find(|(symbol, _)| self.eat(symbol)) {
            self.sum()?;
            self.steps.push(if is_first { Step::Compare(compare) } else { Step::CompareFurther(compare) });
            is_first = false;
        }
        Ok(())
    }

    fn sum(&mut self) -> Result<()> {
        self.chain(Self::product, [("+", |a, b| a + b), ("-", |a, b| a - b)])
    }

    fn product(&mut self) -> Result<()> {
        self.chain(Self::signed, [("*", |a, b| a * b), ("/", |a, b| a / b)])
    }

    /// Every cycle of the grammar passes through here, so this bounds the stack.
    fn signed(&mut self) -> Result<()> {
        if self.depth > MAX_DEPTH {
            return Err(error(self.at + 1, format!("nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        if self.eat("-") {
            self.signed()?;
            self.steps.push(Step::Unary(|a| -a));
        } else if self.eat("+") {
            self.signed()?;
        } else {
            self.atom()?;
            if self.eat("^") || self.eat("**") {
                self.signed()?;
                self.steps.push(Step::Binary(steps::power));
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn atom(&mut self) -> Result<()> {
        match self.peek() {
            Some('(') => {
                self.at += 1;
                self.disjunction()?;
                self.expect(")")
            }
            Some('`') => self.quoted_name(),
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
        self.skip(continues_name);
        let name: String = self.text[column - 1..self.at].iter().collect();
        if self.eat("(") {
            return self.call(&name, column);
        }
        if name == "pi" {
            self.steps.push(Step::Number(std::f64::consts::PI));
        } else {
            self.variable(name, column);
        }
        Ok(())
    }

    fn quoted_name(&mut self) -> Result<()> {
        self.at += 1;
        let column = self.at;
        self.skip(|c| c != '`');
        let name: String = self.text[column..self.at].iter().collect();
        if !self.eat("`") {
            return Err(error(column, "this backtick is never closed"));
        }
        if name.is_empty() {
            return Err(error(column, "there is no name between these backticks"));
        }
        if (self.arity)(&name).is_some() && self.eat("(") {
            return self.call(&name, column);
        }
        self.variable(name, column);
        Ok(())
    }

    fn variable(&mut self, name: String, column: usize) {
        let index = *self.numbering.entry(name).or_insert_with_key(|name| {
            self.names.push((name.clone(), column));
            self.names.len() - 1
        });
        self.steps.push(Step::Name(index));
    }

    fn call(&mut self, name: &str, column: usize) -> Result<()> {
        let built_in = FUNCTIONS.iter().find(|(known, _)| *known == name).map(|&(_, step)| step);
        if let Some(arity) = (self.arity)(name) {
            return self.own_call(name, column, arity, built_in);
        }
        let Some(step) = built_in else {
            let known = FUNCTIONS.map(|(known, _)| known).join(", ");
            return Err(error(column, format!("unknown function `{name}` (known: {known})")));
        };
        self.disjunction()?;
        for _ in 1..step.arguments() {
            self.expect(",")?;
            self.disjunction()?;
        }
        self.steps.push(step);
        self.expect(")")
    }

    /// The caller's function wins over a built-in one of its name, unless only that takes this many arguments.
    fn own_call(&mut self, name: &str, column: usize, arity: usize, built_in: Option<Step>) -> Result<()> {
        let mut arguments = 0;
        while if arguments == 0 { !self.sees(")") } else { self.eat(",") } {
            self.disjunction()?;
            arguments += 1;
        }
        self.expect(")")?;
        if arguments == arity {
            self.steps.push(Step::Call { function: self.calls.len(), arguments });
            self.calls.push((name.to_owned(), column));
        } else if let Some(step) = built_in.filter(|step| step.arguments() == arguments) {
            self.steps.push(step);
        } else {
            let noun = if arity == 1 { "argument" } else { "arguments" };
            return Err(error(column, format!("`{name}` takes {arity} {noun}, not {arguments}")));
        }
        Ok(())
    }
}

// The switch between the light and the dark theme.

/** Stores the new theme in a cookie only if it differs from the system's. */
export function toggleTheme() {
  const root = document.documentElement;
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme ?? systemTheme) === "dark" ? "light" : "dark";
  if (theme === systemTheme) delete root.dataset.theme;
  else root.dataset.theme = theme;
  // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API needs HTTPS
  document.cookie = `websom-theme=${root.dataset.theme ?? ""}; max-age=31536000; samesite=lax`;
}
